/*
 * MPI_Finalize lets no process go before all have come, but the end of a session does. A process
 * must then stay while a neighbour could still map its memory, or its last messages could be lost
 * with its connections. It waits for nobody else, since the rest of the job may be waiting for it.
 */
#include "engine/net/teardown.h"

static void notify(zs_engine_t *engine, int world_rank, zs_notice_kind_t kind)
{
    const zs_notice_t notice = {.kind = kind, .sender = engine->settings.world_rank};

    zs_engine_notify(engine, world_rank, &notice, sizeof notice);
}

void zs_teardown_hear(zs_engine_t *engine, const zs_notice_t *notice)
{
    struct zs_tally *tally = &engine->tallies[notice->sender];

    /* Either it has read all that came before the teardown, or it is itself done with all calls. */
    if (tally->has_had_teardown || notice->kind == ZS_NOTICE_TEARDOWN) {
        tally->lets_go = true;
    }
    if (notice->kind == ZS_NOTICE_TEARDOWN && !tally->has_had_teardown) {
        notify(engine, notice->sender, ZS_NOTICE_TEARDOWN_HEARD);
    }
}

bool zs_teardown_awaits_links(zs_engine_t *engine)
{
    bool awaits = false;

    for (int rank = 0; engine->net && rank < engine->settings.world_size; rank++) {
        const zs_link_t *link = zs_net_link(engine->net, rank);
        struct zs_tally *tally = &engine->tallies[rank];
        if (!link || zs_link_is_down(link) || tally->lets_go) {
            continue;
        }
        if (!tally->has_had_teardown) {
            tally->has_had_teardown = true;
            notify(engine, rank, ZS_NOTICE_TEARDOWN);
        }
        awaits = true;
    }
    return awaits;
}
