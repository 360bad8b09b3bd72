#include "engine/core/post/post.h"

#include <sched.h>

#include "engine/core/advance.h"
#include "engine/core/handoff.h"
#include "engine/core/post/across.h"
#include "engine/core/post/devices.h"
#include "engine/core/post/replay.h"
#include "engine/core/revocation.h"
#include "engine/net/outbox.h"

enum {
    SPINS_PER_PROGRESS = 64,
    /* Threads can outnumber cores where ranks do not. */
    SPINS_BEFORE_YIELD = 4096
};

/*
 * Open MPI drops a count of zero before it gets here, but not an empty datatype, and ranks may mix
 * the two. So a call of no bytes takes no place in the sequence, unless none is ever dropped.
 */
static bool is_dropped(const zs_call_t *call)
{
    return call->task.bytes == 0 && zs_task_traits(&call->task)->input != ZS_NOTHING &&
           !call->task.extension && !call->team->engine->settings.empty_calls &&
           !(zs_task_exchanges(&call->task) && call->task.has_ragged_form);
}

ZS_OUT_OF_LINE static void await(zs_call_t *call)
{
    zs_team_t *team = call->team;
    const zs_engine_t *engine = team->engine;
    unsigned idle = 0;
    zs_call_state_t state;

    /* Pairs with the release in zs_call_move(), by any thread. */
    while ((state = atomic_load_explicit(&call->state, memory_order_acquire)) != ZS_CALL_IDLE) {
        /* Its first step only sends, and so need not wait for that. */
        bool has_sent = state == ZS_CALL_RUNNING ? call->match->phase != ZS_MATCH_NEW
                                                 : state == ZS_CALL_POSTING;
        bool moved = has_sent && team->terms.hosts && zs_engine_poll_network(team->engine);
        if ((state == ZS_CALL_RUNNING ? zs_call_step(call) != ZS_WAITING
                                      : zs_team_progress(team)) ||
            moved) {
            idle = 0;
        } else if (engine->crowded || ++idle >= SPINS_BEFORE_YIELD) {
            engine->runtime.progress();
            if (!engine->settings.runtime_yields) {
                sched_yield();
            }
        } else if (idle % SPINS_PER_PROGRESS == 0) {
            engine->runtime.progress();
        } else {
            zs_pause();
        }
    }
}

/* Needs the lock, unless there are no threads. */
static inline void take_id(zs_call_t *call)
{
    if (call->form == ZS_PERSISTENT) {
        call->id = (call->id >> 32 << 32) | (uint32_t)(call->id + 1);
        zs_repeat_unregister(call);
    } else {
        call->id = call->team->sequence++;
    }
}

ZS_OUT_OF_LINE static bool start_anew(zs_call_t *call)
{
    zs_lock(&call->team->lock);
    take_id(call);
    zs_team_heed_revocation(call->team);
    call->has_plan = false;
    call->source = ZS_FROM_BUFFER;
    call->is_repeat = call->place.entered = false;
    call->attempt = 0;
    call->whole = NULL;
    /* An earlier start may have set it, and the small path has no fence. */
    call->task.streaming = NULL;
    atomic_store_explicit(&call->record, 0, memory_order_relaxed);
    zs_nonfinite_begin(call);
    return call->team->terms.hosts ? zs_across_start(call) : zs_small_start(call);
}

/* Returns whether the call is over. */
static inline bool start(zs_call_t *call)
{
    if (__builtin_expect(!zs_replay_applies(call), 0)) {
        return start_anew(call);
    }
    take_id(call);
    return zs_replay(call);
}

void zs_call_find_devices(zs_call_t *call)
{
    zs_post_find_devices(call, NULL, false);
}

ZS_SMALL_PATH zs_status_t zs_call_run(zs_call_t *call)
{
    if (!call->has_plan) {
        if (is_dropped(call)) {
            return ZS_OK;
        }
        call->task.is_blocking = true;
        call->is_registered = false;
        atomic_init(&call->state, ZS_CALL_IDLE);
    }
    zs_post_find_devices(call, NULL, true);
    if (start(call)) {
        return ZS_OK;
    }
    await(call);
    zs_arena_heed_surplus(&call->team->engine->buckets);
    return call->status;
}

/*
 * An id has room for 2^30 inits, and a request may outlive so many. Each further lap therefore
 * counts its starts from another number, far from those of the laps before it.
 */
static uint64_t persistent_id(uint64_t init)
{
    uint32_t first_start = (uint32_t)(init >> 30) * UINT32_C(0x9e3779b9);

    return ZS_PERSISTENT_BIT | (init << 32 & (ZS_ATTEMPT_BIT - 1)) | first_start;
}

void zs_call_init(zs_call_t *call)
{
    zs_team_t *team = call->team;

    atomic_init(&call->state, ZS_CALL_IDLE);
    atomic_init(&call->device.latch, ZS_LATCH_SHUT);
    call->is_registered = call->place.entered = call->ran_out = call->task.is_blocking = false;
    if (call->form == ZS_PERSISTENT && !is_dropped(call)) {
        zs_lock(&team->lock);
        call->id = persistent_id(team->inits++);
        team->out_of_order++;
        zs_unlock(&team->lock);
    }
}

ZS_SMALL_PATH ZS_OUT_OF_LINE static void post(zs_call_t *call, zs_marks_t *marks)
{
    zs_team_t *team = call->team;

    if (call->ran_out) {
        call->ran_out = false;
        call->fault = ZS_OK;
    }
    if (!is_dropped(call)) {
        zs_post_find_devices(call, marks, true);
        if (!start(call)) {
            if (team->engine->thread) {
                zs_handoff_expect(team->engine);
            }
            return;
        }
    }
    call->status = ZS_OK;
    team->engine->runtime.complete(call);
}

void zs_call_post(zs_call_t *call)
{
    post(call, NULL);
}

void zs_call_end_burst(zs_engine_t *engine)
{
    zs_outbox_flush(engine);
}

void zs_call_post_after(zs_call_t *call, zs_marks_t *marks)
{
    zs_marks_t taken = *marks;

    *marks = (zs_marks_t){0};
    post(call, &taken);
    zs_marks_clear(&taken);
}

void zs_call_forget(zs_call_t *call)
{
    zs_team_t *team = call->team;
    bool was_counted = call->form == ZS_PERSISTENT && !is_dropped(call);

    if (was_counted || call->is_registered) {
        zs_lock(&team->lock);
        team->out_of_order -= was_counted;
        zs_repeat_unregister(call);
        zs_unlock(&team->lock);
    }
}
