/* A call's beginning and end. */
#include <sched.h>

#include "engine/meeting.h"
#include "engine/message.h"
#include "engine/repeat.h"
#include "engine/small.h"

/* A persistent call's id is this bit, the sequence of its init, and the count of its starts. */
#define PERSISTENT_ID (UINT64_C(1) << 63)

enum {
    /* A rank that always arrives last never waits, yet its other messages must move. */
    POSTS_PER_PROGRESS = 16,
    SPINS_PER_PROGRESS = 64,
    /* Threads can outnumber cores where ranks do not. */
    SPINS_BEFORE_YIELD = 4096
};

/* Keeps the promise that a send buffer is free once the post returns. */
static void fill_bucket(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_engine_t *engine = team->engine;
    size_t bytes = zs_task_input_bytes(&call->task, team->rank);
    zs_tl_error_t why;

    if (call->form == ZS_BLOCKING || call->fault != ZS_OK || bytes == 0) {
        return;
    }
    call->whole = zs_arena_take(&engine->buckets, bytes, team->ranks, &why);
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

/* Needs the lock, and lets go of it while it copies. */
static void enqueue(zs_call_t *call, bool needs_bucket)
{
    zs_team_t *team = call->team;

    if (zs_team_is_ready(team) && zs_list_is_empty(&team->unsent) &&
        (!needs_bucket || zs_call_is_small(call)) && zs_team_has_slot(team)) {
        zs_call_publish(call);
        return;
    }
    if (needs_bucket) {
        zs_unlock(&team->lock);
        fill_bucket(call);
        zs_lock(&team->lock);
    }
    zs_list_append(&team->unsent, &call->link);
}

/* The gather that `call` repeats is done, and the program does not know that yet, or just did. */
static void release_repeat(zs_call_t *call, const zs_call_t *first)
{
    zs_team_t *team = call->team;

    /* Only now is the input there. The program may spoil it when it reuses the first's output. */
    if (call->task.in_place) {
        fill_bucket(call);
    }
    zs_repeat_take_digests(call, first);
    zs_lock(&team->lock);
    team->out_of_order--;
    enqueue(call, false);
    zs_unlock(&team->lock);
}

/* Needs the lock, and lets go of it for a while. */
static void hold_repeat(zs_call_t *call)
{
    zs_team_t *team = call->team;

    team->out_of_order++;
    zs_count(team->engine, ZS_COUNT_REPEATED_GATHERS, 1);
    if (!call->task.in_place) {
        zs_unlock(&team->lock);
        fill_bucket(call);
        zs_lock(&team->lock);
    }
    zs_call_t *first = zs_repeat_find(call);
    zs_repeat_register(call);
    if (first && !first->is_finished) {
        first->follower = call;
    } else {
        zs_unlock(&team->lock);
        release_repeat(call, NULL);
        zs_lock(&team->lock);
    }
}

/* With one rank there is nothing to combine. */
static zs_status_t run_alone(const zs_call_t *call)
{
    const zs_task_t *task = &call->task;

    if (call->fault != ZS_OK) {
        zs_signature_t signature = zs_signature_of(task, call->fault);
        return zs_signatures_judge(call->team, &(const zs_signature_t *){&signature});
    }
    if (!task->in_place && task->collective != ZS_BCAST) {
        zs_buffer_copy(task->collective == ZS_ALLGATHER ? zs_task_gathered(task, 0) : task->output,
                       task->input, task->bytes, NULL);
    }
    return ZS_OK;
}

/*
 * Open MPI drops a count of zero before it gets here, but not an empty datatype, and ranks may mix
 * the two. So a call of no bytes takes no place in the sequence.
 */
static bool is_empty(const zs_call_t *call)
{
    return call->task.bytes == 0 && call->task.collective != ZS_BARRIER;
}

static void tell_program(zs_call_t *call)
{
    if (call->form == ZS_BLOCKING) {
        atomic_store_explicit(&call->state, ZS_CALL_DONE, memory_order_release);
    } else {
        call->team->engine->runtime.complete(call);
    }
}

static void count(const zs_call_t *call)
{
    zs_count(call->team->engine, ZS_COUNT_CALLS + (int)call->task.collective, 1);
    zs_count(call->team->engine, ZS_COUNT_BYTES + (int)call->task.collective, call->task.bytes);
}

/* Ends a call that needs no other rank. Returns whether it was one. */
static bool run_locally(zs_call_t *call)
{
    if (is_empty(call)) {
        call->status = ZS_OK;
    } else if (call->task.ranks == 1) {
        count(call);
        call->status = run_alone(call);
    } else {
        return false;
    }
    return true;
}

/* The team's from here on. Needs the lock. */
static void enrol(zs_call_t *call)
{
    const zs_settings_t *settings = &call->team->engine->settings;

    call->task.streaming = zs_task_output_bytes(&call->task) >= settings->stream_threshold
                               ? settings->host_memory
                               : NULL;
    atomic_store_explicit(&call->state, ZS_CALL_WAITING, memory_order_relaxed);
    call->whole = call->pipe = NULL;
    call->repeat = NULL;
    call->follower = NULL;
    call->is_finished = false;
    call->team->unfinished++;
}

/* Needs the lock, and may let go of it for a while. */
static void submit(zs_call_t *call)
{
    bool gathers = call->task.collective == ZS_ALLGATHER && call->fault == ZS_OK;

    enrol(call);
    if (gathers && call->team->gathers.count > 0 && zs_repeat_find(call)) {
        hold_repeat(call);
        return;
    }
    enqueue(call, call->frees_input);
    if (gathers && call->form != ZS_BLOCKING) {
        zs_repeat_register(call);
    }
}

/* Lets go of the lock. */
static void leave_team(zs_team_t *team, zs_list_t *ended)
{
    bool owes_progress = ++team->posts % POSTS_PER_PROGRESS == 0;

    zs_team_keep_advancing(team);
    zs_unlock(&team->lock);
    if (team->state == ZS_TEAM_UNMET) {
        zs_contact_progress(team);
    }
    if (ended) {
        zs_calls_complete(ended);
    }
    if (owes_progress) {
        team->engine->runtime.progress();
    }
}

static void advance_and_leave(zs_team_t *team)
{
    zs_list_t ended;

    zs_list_init(&ended);
    zs_team_advance(team, &ended);
    leave_team(team, &ended);
}

static void await(zs_call_t *call)
{
    zs_team_t *team = call->team;
    const zs_engine_t *engine = team->engine;
    unsigned idle = 0;
    zs_call_state_t state;

    /* Pairs with the releases in zs_call_wake() and tell_program(), perhaps by another thread. */
    while ((state = atomic_load_explicit(&call->state, memory_order_acquire)) != ZS_CALL_DONE) {
        if (state == ZS_CALL_RUNNABLE ? zs_meeting_step(call) != ZS_STEP_WAITING
                                      : zs_team_progress(team)) {
            idle = 0;
        } else if (engine->crowded || ++idle >= SPINS_BEFORE_YIELD) {
            engine->runtime.progress();
            sched_yield();
        } else if (idle % SPINS_PER_PROGRESS == 0) {
            engine->runtime.progress();
        } else {
            zs_pause();
        }
    }
}

zs_status_t zs_call_run(zs_call_t *call)
{
    zs_team_t *team = call->team;

    if (run_locally(call)) {
        return call->status;
    }
    call->is_registered = call->frees_input = false;
    zs_lock(&team->lock);
    call->id = team->sequence++;
    if (zs_small_applies(call)) {
        zs_signature_t signature = zs_call_publish_inline(call);
        count(call);
        if (zs_small_finish(call, &signature)) {
            leave_team(team, NULL);
            return ZS_OK;
        }
        enrol(call);
    } else {
        submit(call);
        count(call);
    }
    advance_and_leave(team);
    await(call);
    return call->status;
}

void zs_call_init(zs_call_t *call)
{
    zs_team_t *team = call->team;

    call->is_registered = false;
    if (call->form == ZS_PERSISTENT && !is_empty(call)) {
        zs_lock(&team->lock);
        call->id = PERSISTENT_ID | (uint64_t)team->inits++ << 32;
        team->out_of_order++;
        zs_unlock(&team->lock);
    }
}

void zs_call_post(zs_call_t *call)
{
    zs_team_t *team = call->team;

    if (run_locally(call)) {
        tell_program(call);
        return;
    }
    call->frees_input = !call->task.in_place;
    zs_lock(&team->lock);
    if (call->form == ZS_PERSISTENT) {
        call->id = (call->id >> 32 << 32) | (uint32_t)(call->id + 1);
        zs_repeat_unregister(call);
    } else {
        call->id = team->sequence++;
    }
    submit(call);
    count(call);
    advance_and_leave(team);
}

void zs_call_forget(zs_call_t *call)
{
    zs_team_t *team = call->team;
    bool was_counted = call->form == ZS_PERSISTENT && !is_empty(call);

    if (was_counted || call->is_registered) {
        zs_lock(&team->lock);
        team->out_of_order -= was_counted;
        zs_repeat_unregister(call);
        zs_unlock(&team->lock);
    }
}

void zs_call_wake(zs_call_t *call)
{
    if (call->form != ZS_BLOCKING) {
        zs_list_append(&call->team->runnable, &call->link);
    }
    atomic_store_explicit(&call->state, ZS_CALL_RUNNABLE, memory_order_release);
}

void zs_call_end(zs_call_t *call, zs_status_t status, zs_list_t *ended)
{
    call->status = status;
    call->is_finished = true;
    call->team->unfinished--;
    if (call->form == ZS_BLOCKING) {
        zs_repeat_unregister(call);
    }
    zs_list_append(ended, &call->link);
}

void zs_calls_complete(zs_list_t *ended)
{
    for (zs_list_t *link; (link = zs_list_pop(ended));) {
        zs_call_t *call = ZS_CONTAINER(link, zs_call_t, link);
        if (call->follower) {
            release_repeat(call->follower, call);
        }
        if (call->repeat) {
            zs_repeat_cleanup(call);
        }
        tell_program(call);
    }
}
