/* What all of a post's paths do. */
#ifndef ZS_ENGINE_CORE_POST_STEPS_H
#define ZS_ENGINE_CORE_POST_STEPS_H

#include "engine/core/team.h"
#include "engine/guard/guard.h"

/* A small call is one function, into which all but these are inlined. */
#define ZS_SMALL_PATH __attribute__((flatten))
#define ZS_OUT_OF_LINE __attribute__((noinline))

/* A rank that always arrives last never waits, yet its other messages must move. */
enum { ZS_POSTS_PER_PROGRESS = 32 };

static inline void zs_post_count(const zs_call_t *call, bool has_threads)
{
    _Atomic uint64_t *counters =
        call->team->engine->counters + zs_counted_as(call->task.collective);

    zs_add_among(has_threads, counters + ZS_COUNT_CALLS, 1);
    zs_add_among(has_threads, counters + ZS_COUNT_BYTES, call->task.bytes);
}

/* A barrier touches no bytes, and nor does a call that will fail. */
static inline bool zs_post_try_guard(zs_call_t *call)
{
    return call->task.bytes == 0 || call->fault != ZS_OK ||
           zs_guard_try_enter(&call->team->engine->guard, call);
}

static inline bool zs_post_can_be_repeated(const zs_call_t *call)
{
    return zs_task_gathers(&call->task) && call->fault == ZS_OK && call->task.bytes > 0 &&
           call->task.ranks > 1;
}

/* Returns whether Open MPI's progress is due. */
static inline bool zs_post_ends(zs_team_t *team)
{
    zs_team_keep_advancing(team);
    return ++team->posts % ZS_POSTS_PER_PROGRESS == 0;
}

/* The same, and lets go of the lock. */
static inline bool zs_post_leave_team(zs_team_t *team)
{
    bool owes_progress = zs_post_ends(team);

    zs_unlock(&team->lock);
    return owes_progress;
}

#endif
