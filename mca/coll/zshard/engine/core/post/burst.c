#include "engine/core/post/burst.h"

#include "engine/core/advance.h"
#include "engine/net/outbox.h"

/* Seconds between two posts of a burst. */
static const double BURST_GAP = 50e-6;

/* A device's could wait for its stream. */
bool zs_burst_takes_first_step(zs_call_t *call)
{
    bool takes = call->form != ZS_BLOCKING && call->state == ZS_CALL_RUNNING &&
                 call->team->terms.hosts && !call->device.is_used;

    if (takes) {
        zs_list_remove(&call->link);
    }
    return takes;
}

/* A pair of posts is common, and is no burst, unless the program's last was a longer one. */
static bool is_in_burst(zs_engine_t *engine, size_t unfinished)
{
    zs_outbox_t *outbox = &engine->outbox;
    unsigned posts = atomic_load_explicit(&outbox->posts_in_row, memory_order_relaxed);

    if (unfinished == 1 || engine->runtime.clock(true) - outbox->last_post >= BURST_GAP) {
        atomic_store_explicit(&outbox->had_burst, posts > 2, memory_order_relaxed);
        posts = 0;
    }
    atomic_store_explicit(&outbox->posts_in_row, ++posts, memory_order_relaxed);
    return posts > (atomic_load_explicit(&outbox->had_burst, memory_order_relaxed) ? 1 : 2);
}

/*
 * Sends a request's first packets, so that a rank that now computes holds no host up. In a burst of
 * posts, the later ones' wait for the next progress instead, and share their messages. Those of
 * broadcasts never do, since all their time would be that wait.
 */
void zs_burst_take_first_step(zs_call_t *call, size_t unfinished)
{
    zs_team_t *team = call->team;
    zs_engine_t *engine = team->engine;
    bool waits = is_in_burst(engine, unfinished) && !zs_task_is_from_root(&call->task);

    if (zs_call_step(call) != ZS_DONE) {
        zs_lock(&team->lock);
        zs_list_append(&team->running, &call->link);
        zs_unlock(&team->lock);
    }
    if (!waits) {
        zs_outbox_flush(engine);
    }
    atomic_store_explicit(&engine->outbox.last_post, engine->runtime.clock(true),
                          memory_order_relaxed);
}
