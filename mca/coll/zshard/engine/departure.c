/*
 * MPI_Finalize lets no process go before all have come, but the end of a session does. A process
 * must then stay while a neighbour could still map its memory, or its last messages could be lost
 * with its connections. It waits for nobody else, since the rest of the job may be waiting for it.
 */
#include <time.h>

#include "engine/message.h"
#include "engine/network.h"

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

/* Says teardown on each link, and returns whether any has yet to let this process go. */
static bool awaits_links(zs_engine_t *engine)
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

static void warn(const zs_engine_t *engine, double seconds)
{
    zs_text_t text = {0};

    zs_text_add(
        &text,
        "zshard: rank %d has waited %.0f s at the end of its last session, for ranks with which "
        "it shared a communicator. They must finish their calls there, and free it.\n",
        engine->settings.world_rank, seconds);
    engine->runtime.print(text.bytes);
}

void zs_engine_linger(zs_engine_t *engine)
{
    const zs_settings_t *settings = &engine->settings;
    const struct timespec nap = {.tv_nsec = 1000000};
    double began = zs_now();
    bool has_warned = settings->warn_after == 0;

    /* Also those never freed, or two ranks could each wait for the other's. */
    ZS_LIST_EACH (link, &engine->teams) {
        zs_team_leave(ZS_CONTAINER(link, zs_team_t, member));
    }
    while (awaits_links(engine) || zs_arena_has_readers(&engine->controls)) {
        double waited = zs_now() - began;
        if (settings->timeout > 0 && waited > settings->timeout) {
            warn(engine, waited);
            return;
        }
        if (!has_warned && waited > settings->warn_after) {
            warn(engine, waited);
            has_warned = true;
        }
        zs_engine_progress(engine);
        nanosleep(&nap, NULL);
    }
}
