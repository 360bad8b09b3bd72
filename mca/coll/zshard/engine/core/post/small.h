/*
 * The small path is for a call on a team with nothing else in flight, where all overhead must fit
 * in tens of nanoseconds. It writes the same header as any call, and accepts only headers that are
 * exactly as it expects. At anything else, or a long wait, the general path takes over from there.
 *
 * All here needs the team's lock.
 */
#ifndef ZS_ENGINE_CORE_POST_SMALL_H
#define ZS_ENGINE_CORE_POST_SMALL_H

#include "engine/core/post/row.h"
#include "engine/core/post/steps.h"
#include "engine/log/append.h"
#include "engine/watch/nonfinite.h"
#include "engine/watch/stragglers.h"

/* Whether the team is free for a call that suits the path. */
static inline bool zs_small_is_open(const zs_call_t *call)
{
    zs_team_t *team = call->team;

    return team->unfinished == 0 && !team->crossed &&
           (team->checked == team->published ||
            (team->out_of_order == 0 && team->published - team->checked < ZS_MOST_UNCHECKED)) &&
           zs_team_is_ready(team) && call->fault == ZS_OK && !call->device.is_used &&
           zs_team_has_slot(team) &&
           (team->gathers.count == 0 || !zs_task_gathers(&call->task) || !zs_repeat_find(call));
}

/* For the time in which the call's header travels. */
static inline void zs_small_record(zs_call_t *call, const zs_signature_t *signature,
                                   bool has_threads)
{
    zs_journal_append(call, signature, true, has_threads);
    zs_post_count(call, has_threads);
    if (call->form != ZS_BLOCKING && zs_post_can_be_repeated(call)) {
        zs_repeat_register(call);
    }
}

static inline void zs_small_leave(zs_engine_t *engine, bool owes_progress)
{
    zs_arena_heed_surplus(&engine->buckets);
    if (owes_progress) {
        engine->runtime.progress();
    }
}

/* These let go of the lock, and return whether the call is over. */

/* On one host. Takes the path if it can, and else the general one. */
bool zs_small_start(zs_call_t *call);
/* For replay.h, without threads. */
bool zs_small_replay_eager(zs_call_t *call);
/* The call has its result. */
bool zs_small_end(zs_call_t *call);

#endif
