/* A process's network: opening it, links on first use, and notices. */
#include "engine/network.h"

#include <stdlib.h>

enum { MOST_NOTICE_BYTES = 1 << 20 };

static const double NOTICE_PERIOD = 0.01;

bool zs_engine_open_network(zs_engine_t *engine, zs_tl_error_t *error)
{
    pthread_mutex_lock(&engine->notices_lock);
    if (!engine->net && !engine->tried_network) {
        engine->why_no_network = (zs_tl_error_t){"out of memory"};
        engine->tallies = calloc((size_t)engine->settings.world_size, sizeof *engine->tallies);
        zs_net_t *net = engine->tallies ? zs_net_open(engine->tl, engine->settings.world_size,
                                                      engine->settings.device_memory &&
                                                          engine->settings.cuda_ucx,
                                                      &engine->why_no_network)
                                        : NULL;
        size_t bytes;
        engine->tried_network = true;
        if (net) {
            const void *address = zs_net_address(net, &bytes);
            engine->runtime.publish_address(address, bytes);
            engine->net = net;
        }
    }
    *error = engine->why_no_network;
    pthread_mutex_unlock(&engine->notices_lock);
    return engine->net != NULL;
}

void zs_network_close(zs_engine_t *engine)
{
    zs_roll_call_cancel(engine);
    if (engine->net) {
        zs_net_close(engine->net);
    }
    free(engine->notice.data);
    free(engine->tallies);
}

zs_link_t *zs_engine_link(zs_engine_t *engine, int world_rank)
{
    zs_link_t *link = zs_net_link(engine->net, world_rank);

    return link ? link
                : zs_net_connect(engine->net, world_rank, engine->runtime.find_address(world_rank));
}

zs_link_t *zs_team_link(zs_team_t *team, int rank)
{
    zs_link_t *link =
        zs_engine_link(team->engine, team->engine->runtime.world_rank(team->comm, rank));

    if (!link) {
        zs_team_lose(team, team->rank, "out of memory");
    }
    return link;
}

void zs_engine_notify(zs_engine_t *engine, int world_rank, const zs_notice_t *notice, size_t bytes)
{
    zs_link_t *link = zs_net_link(engine->net, world_rank);
    void *address = link ? NULL : engine->runtime.find_address(world_rank);

    /* A link without an address would fail a later call, when there may be one. */
    if (address) {
        link = zs_net_connect(engine->net, world_rank, address);
    }
    if (link) {
        zs_net_post(link, ZS_TAG_NOTICE, notice, bytes, false);
        engine->is_posting = true;
    }
}

static bool is_rank(const zs_engine_t *engine, int32_t number)
{
    return number >= 0 && number < engine->settings.world_size;
}

/* Anything malformed is dropped. */
static void hear(zs_engine_t *engine, char *data, size_t bytes, double now)
{
    zs_notice_t *notice = (zs_notice_t *)data;

    if (bytes < sizeof *notice || !is_rank(engine, notice->sender) ||
        !is_rank(engine, notice->relay) || notice->sender == engine->settings.world_rank) {
        return;
    }
    if (notice->kind == ZS_NOTICE_TEARDOWN || notice->kind == ZS_NOTICE_TEARDOWN_HEARD) {
        zs_teardown_hear(engine, notice);
    } else if (notice->kind == ZS_NOTICE_LOSS) {
        zs_engine_hear_loss(engine, notice, bytes);
    } else {
        zs_roll_call_hear(engine, notice, bytes, now);
    }
}

static void read_notices(zs_engine_t *engine, double now)
{
    zs_message_t *inbound = &engine->notice;
    zs_transfer_state_t state;

    while ((state = zs_net_fetch(engine->net, NULL, ZS_TAG_NOTICE, MOST_NOTICE_BYTES, inbound)) !=
           ZS_TRANSFER_PENDING) {
        if (state == ZS_TRANSFER_DONE) {
            hear(engine, inbound->data, inbound->bytes, now);
        }
        free(inbound->data);
        *inbound = (zs_message_t){0};
    }
    zs_roll_call_progress(engine, now);
    engine->is_posting = zs_net_is_posting(engine->net);
}

bool zs_network_progress(zs_engine_t *engine, bool is_busy, double now)
{
    bool is_due = now >= atomic_load_explicit(&engine->next_notices, memory_order_relaxed);
    bool moved = (is_busy || is_due || engine->is_posting) && zs_net_progress(engine->net);

    if (is_due && pthread_mutex_trylock(&engine->notices_lock) == 0) {
        atomic_store_explicit(&engine->next_notices, now + NOTICE_PERIOD, memory_order_relaxed);
        read_notices(engine, now);
        pthread_mutex_unlock(&engine->notices_lock);
    }
    return moved;
}
