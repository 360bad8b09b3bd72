/* Keeps the promise that a send buffer is free once the post returns. */
#include "engine/message.h"
#include "engine/team.h"

void zs_call_fill_bucket(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_engine_t *engine = team->engine;
    size_t bytes = zs_task_input_bytes(&call->task, team->rank);
    zs_tl_error_t why;

    if (call->fault != ZS_OK || bytes == 0 || team->state == ZS_TEAM_UNREACHABLE) {
        return;
    }
    call->whole = zs_arena_take(&engine->buckets, bytes, team->neighbours, &why);
    call->frees_input = call->whole != NULL;
    if (call->whole) {
        const zs_memory_t *streaming =
            bytes >= engine->settings.stream_threshold ? engine->settings.host_memory : NULL;
        zs_buffer_read(call->task.input, 0, call->whole->data, bytes, streaming);
        if (streaming) {
            streaming->stream_fence();
        }
        zs_count(engine, ZS_COUNT_BUCKETS, 1);
        return;
    }
    zs_count(engine, ZS_COUNT_BUCKET_OVERFLOWS, 1);
    if (!atomic_exchange(&engine->warned_of_overflow, true)) {
        zs_say(team,
               "no bucket for the %zu bytes of this %s (%s). Such a call's send buffer is free "
               "only once it completes, as MPI has it. Raise coll_zshard_bucket_limit, or keep "
               "fewer calls pending. This is said only once.",
               bytes, zs_collective_name(call->task.collective), why.text);
    }
}
