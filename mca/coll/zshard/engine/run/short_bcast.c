/* Keeps the promise that the root's size wins. The root's bytes, or all that fit, are in place. */
#include "engine/log/message.h"
#include "engine/run/movement.h"

zs_status_t zs_call_settle(const zs_call_t *call, size_t root_bytes)
{
    const zs_task_t *task = &call->task;
    zs_engine_t *engine = call->team->engine;
    zs_short_bcast_t policy = task->extension ? ZS_SHORT_BCAST_ERROR : engine->settings.short_bcast;

    zs_call_fence(call);
    if (root_bytes == task->bytes) {
        return ZS_OK;
    }
    if (task->extension && !task->extension->is_list) {
        task->extension->root_bytes = root_bytes;
        if (root_bytes < task->bytes) {
            return ZS_OK;
        }
    }
    if (root_bytes > task->bytes) {
        zs_say(call->team,
               "root %d broadcast %zu bytes, but this rank has room for only %zu. Pass a count at "
               "least as large as the root's.",
               task->root, root_bytes, task->bytes);
        return ZS_ERR_TRUNCATE;
    }
    zs_count(engine, ZS_COUNT_SHORT_BCASTS, 1);
    if (policy == ZS_SHORT_BCAST_ERROR) {
        zs_say(call->team,
               "root %d broadcast %zu bytes, but this rank expected %zu. Pass the root's count, or "
               "set coll_zshard_short_bcast to pad or keep.",
               task->root, root_bytes, task->bytes);
        return ZS_ERR_COUNT;
    }
    bool pad = policy == ZS_SHORT_BCAST_PAD && call->signed_integers;
    if (pad) {
        zs_buffer_fill(task->output, root_bytes, 0xff, task->bytes - root_bytes);
    }
    if (!atomic_exchange(&engine->warned_of_short_bcast, true)) {
        zs_warn(call->team,
                "root %d broadcast %zu bytes, but this rank expected %zu. The rest %s. Pass the "
                "root's count, or choose with coll_zshard_short_bcast. This is said only once.",
                task->root, root_bytes, task->bytes, pad ? "is now -1" : "is as it was");
    }
    return ZS_OK;
}
