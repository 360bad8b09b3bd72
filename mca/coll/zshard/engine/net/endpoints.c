/* A process's network: opening it, links on first use, and notices. */
#include "engine/net/endpoints.h"

#include <stdlib.h>

enum { MOST_NOTICE_BYTES = 1 << 20 };

/* A machine's groups are joined by shared memory, and hosts that cannot map each other are not. */
static unsigned choose_media(const zs_engine_t *engine)
{
    const zs_settings_t *settings = &engine->settings;

    if ((size_t)settings->local_ranks <= settings->group_size) {
        return ZS_NET_WIRES;
    }
    return settings->local_ranks == settings->world_size && engine->neighbours_are_alike
               ? ZS_NET_SHARED_MEMORY
               : ZS_NET_SHARED_MEMORY | ZS_NET_WIRES;
}

bool zs_engine_open_network(zs_engine_t *engine, zs_tl_error_t *error)
{
    pthread_mutex_lock(&engine->notices_lock);
    if (!engine->net && !engine->tried_network) {
        engine->why_no_network = (zs_tl_error_t){"out of memory"};
        engine->tallies = calloc((size_t)engine->settings.world_size, sizeof *engine->tallies);
        zs_net_t *net =
            engine->tallies
                ? zs_net_open(engine->tl, engine->settings.world_size, choose_media(engine),
                              engine->settings.device_memory && engine->settings.cuda_ucx,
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

zs_notice_t *zs_network_next_notice(zs_engine_t *engine, size_t *bytes)
{
    zs_message_t *inbound = &engine->notice;

    for (;;) {
        if (inbound->transfer.state != ZS_TRANSFER_PENDING) {
            free(inbound->data);
            *inbound = (zs_message_t){0};
        }
        zs_transfer_state_t state =
            zs_net_fetch(engine->net, NULL, ZS_TAG_NOTICE, MOST_NOTICE_BYTES, inbound);
        zs_notice_t *notice = (zs_notice_t *)inbound->data;
        if (state == ZS_TRANSFER_PENDING) {
            return NULL;
        }
        *bytes = inbound->bytes;
        if (state == ZS_TRANSFER_DONE && *bytes >= sizeof *notice &&
            is_rank(engine, notice->sender) && is_rank(engine, notice->relay) &&
            notice->sender != engine->settings.world_rank) {
            return notice;
        }
    }
}
