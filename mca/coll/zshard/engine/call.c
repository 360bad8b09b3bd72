/* A call's beginning, and a blocking one's wait. */
#include <sched.h>

#include "engine/ending.h"
#include "engine/meeting.h"
#include "engine/on_device.h"
#include "engine/progress_thread.h"
#include "engine/repeat.h"
#include "engine/revocation.h"
#include "engine/small.h"
#include "engine/streams.h"

/* A small call is one function, into which all but these are inlined. */
#define STRAIGHT_LINE __attribute__((flatten))
#define OFF_THE_LINE __attribute__((noinline))

enum {
    /* A rank that always arrives last never waits, yet its other messages must move. */
    POSTS_PER_PROGRESS = 32,
    SPINS_PER_PROGRESS = 64,
    /* Threads can outnumber cores where ranks do not. */
    SPINS_BEFORE_YIELD = 4096,
    MOST_BYTES_UNDER_LOCK = 1 << 20
};

/*
 * Open MPI drops a count of zero before it gets here, but not an empty datatype, and ranks may mix
 * the two. So a call of no bytes takes no place in the sequence, unless none is ever dropped.
 */
static bool is_dropped(const zs_call_t *call)
{
    return call->task.bytes == 0 && call->task.collective != ZS_BARRIER && !call->task.extension &&
           !call->team->engine->settings.empty_calls;
}

static void count(const zs_call_t *call)
{
    zs_count(call->team->engine, ZS_COUNT_CALLS + (int)call->task.collective, 1);
    zs_count(call->team->engine, ZS_COUNT_BYTES + (int)call->task.collective, call->task.bytes);
}

static zs_status_t judge_alone(const zs_call_t *call, zs_status_t fault)
{
    zs_signature_t signature = zs_signature_of(&call->task, fault);

    return zs_signatures_judge(call->team, call->id, &(const zs_signature_t *){&signature});
}

void zs_call_run_alone(zs_call_t *call, zs_list_t *ended)
{
    const zs_task_t *task = &call->task;
    zs_status_t status = ZS_OK;

    if (call->fault != ZS_OK) {
        status = judge_alone(call, call->fault);
    } else if (!task->in_place && task->collective != ZS_BCAST) {
        zs_buffer_t input = call->whole ? zs_buffer_of(call->whole->data) : zs_call_input(call);
        if (input.queue && input.queue == task->output.queue && !input.layout &&
            input.queue->memory->has_kernels(input.queue)) {
            call->has_stayed = input.queue->stays = true;
        }
        zs_buffer_copy(task->collective == ZS_ALLGATHER ? zs_task_gathered(task, 0) : task->output,
                       input, task->bytes, NULL);
    }
    status = zs_call_await_devices(call, status);
    if (status == ZS_OK && zs_call_was_refilled(call)) {
        status = judge_alone(call, ZS_ERR_REFILL);
    }
    if (call->whole) {
        zs_block_give_back(call->whole);
    }
    zs_lock(&call->team->lock);
    zs_call_end(call, status, ended);
    zs_unlock(&call->team->lock);
}

/*
 * A reduce-scatter's input pushes its smaller output out of the cache. An allreduce in place on one
 * host writes what it has just read into the cache.
 */
static bool streams_output(const zs_call_t *call)
{
    const zs_task_t *task = &call->task;

    return task->bytes >= call->team->tuning.stream_threshold &&
           !(task->collective == ZS_ALLREDUCE && task->in_place && !call->team->hosts);
}

/* The team's from here on. Needs the lock. */
static void enrol(zs_call_t *call)
{
    const zs_settings_t *settings = &call->team->engine->settings;

    call->task.streaming = streams_output(call) ? settings->host_memory : NULL;
    atomic_store_explicit(&call->state, ZS_CALL_WAITING, memory_order_relaxed);
    atomic_store_explicit(&call->awaited, ZS_NOBODY, memory_order_relaxed);
    call->whole = call->pipe = call->mailbox = NULL;
    call->is_posting = call->has_turn = call->is_retried = call->mismatch_is_told = false;
    zs_list_init(&call->link);
    call->kept_input = NULL;
    call->is_fed = false;
    call->feed.bucket = NULL;
    if (call->task.extension) {
        call->task.extension->is_copied_in_parts = false;
    }
    call->device_bucket = call->device_chunks = NULL;
    call->has_stayed = call->is_closing = false;
    call->meeting = NULL;
    call->repeat = NULL;
    call->is_finished = call->is_held = call->refuses = call->was_reported = false;
    call->since = call->team->engine->runtime.clock(false);
    zs_list_append(&call->team->pending, &call->pending_link);
    call->team->unfinished++;
}

static bool can_publish(zs_team_t *team)
{
    return zs_team_is_ready(team) && zs_list_is_empty(&team->unsent) && zs_team_has_slot(team);
}

void zs_call_enqueue(zs_call_t *call)
{
    if (can_publish(call->team)) {
        zs_call_publish(call);
    } else {
        zs_list_append(&call->team->unsent, &call->link);
    }
}

/* The guard has let the call in. Needs the lock, and lets go of it while it copies. */
static void go(zs_call_t *call, zs_list_t *chores, zs_list_t *ended)
{
    zs_team_t *team = call->team;

    if (team->ranks == 1) {
        zs_unlock(&team->lock);
        zs_call_run_alone(call, ended);
        zs_lock(&team->lock);
        return;
    }
    if (call->frees_input && !(can_publish(team) && zs_call_is_small(call))) {
        uint64_t ticket = zs_feed_applies(call) && can_publish(team) ? team->published + 1 : 0;
        call->is_posting = true;
        zs_unlock(&team->lock);
        if (ticket) {
            zs_feed_begin(call, ticket);
        } else {
            zs_call_fill_bucket(call);
        }
        zs_lock(&team->lock);
        call->is_posting = false;
    }
    zs_call_enqueue(call);
    if (call->frees_input && call->place.entered) {
        zs_guard_drop_reads(&team->engine->guard, call, chores);
    }
}

/* A barrier touches no bytes, and nor does a call that will fail. */
static bool try_guard(zs_call_t *call)
{
    return call->task.bytes == 0 || call->fault != ZS_OK ||
           zs_guard_try_enter(&call->team->engine->guard, call);
}

static bool can_be_repeated(const zs_call_t *call)
{
    return call->task.collective == ZS_ALLGATHER && call->fault == ZS_OK && call->task.bytes > 0 &&
           call->task.ranks > 1;
}

/* Needs the lock, and may let go of it for a while. */
static void submit(zs_call_t *call, zs_list_t *chores, zs_list_t *ended)
{
    zs_team_t *team = call->team;
    bool gathers = can_be_repeated(call);

    call->frees_input = call->form != ZS_BLOCKING && !call->task.in_place;
    enrol(call);
    zs_journal_begin(call);
    count(call);
    call->is_repeat = gathers && team->gathers.count > 0 && zs_repeat_find(call);
    if (call->is_repeat) {
        zs_count(team->engine, ZS_COUNT_REPEATED_GATHERS, 1);
    }
    if (!call->is_repeat && !zs_call_awaits_stream(call) && try_guard(call)) {
        go(call, chores, ended);
    } else {
        zs_vote_defer(call, chores);
    }
    if (gathers && (call->form != ZS_BLOCKING || call->is_repeat)) {
        zs_repeat_register(call);
    }
}

/* Lets go of the lock. Returns whether Open MPI's progress is due. */
static bool leave_team(zs_team_t *team)
{
    bool owes_progress = ++team->posts % POSTS_PER_PROGRESS == 0;

    zs_team_keep_advancing(team);
    zs_unlock(&team->lock);
    return owes_progress;
}

/* The call's header is out, and may name a block. Needs the lock. */
static void take_over_small(zs_call_t *call, zs_list_t *chores)
{
    zs_block_t *eager = call->whole;

    enrol(call);
    zs_journal_reopen(call);
    call->whole = eager;
    if (eager && call->form != ZS_BLOCKING) {
        zs_call_stage_own_shard(call);
    }
    call->frees_input = call->form != ZS_BLOCKING && !call->task.in_place;
    if (!call->place.entered) {
        try_guard(call);
    }
    if (call->frees_input && call->place.entered) {
        zs_guard_drop_reads(&call->team->engine->guard, call, chores);
    }
}

/* Needs the lock, and lets go of it. */
OFF_THE_LINE static void start_slowly(zs_call_t *call, bool is_published)
{
    zs_team_t *team = call->team;
    zs_list_t chores;
    zs_list_t ended;

    zs_list_init(&chores);
    zs_list_init(&ended);
    if (is_published) {
        take_over_small(call, &chores);
    } else {
        submit(call, &chores, &ended);
    }
    zs_team_advance(team, &ended);
    bool is_fed = call->is_fed;
    bool owes_progress = leave_team(team);
    if (is_fed) {
        zs_feed_run(call);
    }
    if (!zs_list_is_empty(&chores)) {
        zs_vote_do_chores(&chores, NULL, &ended);
    }
    if (team->state == ZS_TEAM_UNMET) {
        zs_contact_progress(team);
    }
    zs_calls_complete(&ended);
    zs_arena_heed_surplus(&team->engine->buckets);
    if (owes_progress) {
        team->engine->runtime.progress();
    }
}

OFF_THE_LINE static void await(zs_call_t *call)
{
    zs_team_t *team = call->team;
    const zs_engine_t *engine = team->engine;
    unsigned idle = 0;
    zs_call_state_t state;

    /* Pairs with the releases in zs_call_wake() and zs_call_tell_program(), by any thread. */
    while ((state = atomic_load_explicit(&call->state, memory_order_acquire)) != ZS_CALL_DONE) {
        bool moved = state == ZS_CALL_RUNNABLE && team->hosts && zs_net_progress(engine->net);
        if ((state == ZS_CALL_RUNNABLE ? zs_meeting_step(call) != ZS_STEP_WAITING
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

/* Needs the lock, and lets go of it. */
static void end_small(zs_call_t *call)
{
    bool owes_progress = leave_team(call->team);

    if (call->place.entered) {
        zs_list_t ended;
        call->repeat = NULL;
        zs_list_init(&ended);
        zs_call_leave_guard(call, &ended);
        zs_calls_complete(&ended);
    }
    zs_arena_heed_surplus(&call->team->engine->buckets);
    if (owes_progress) {
        call->team->engine->runtime.progress();
    }
}

/* Its header is out. These three need the lock, let go of it, and return whether the call is over.
 */
static inline bool follow_line(zs_call_t *call, zs_signature_t signature, bool is_eager)
{
    zs_journal_begin_small(call, &signature);
    count(call);
    if (call->form != ZS_BLOCKING && can_be_repeated(call)) {
        call->is_finished = true;
        zs_repeat_register(call);
    }
    if (!zs_small_finish(call, signature, is_eager)) {
        start_slowly(call, true);
        return false;
    }
    end_small(call);
    return true;
}

/* Without threads, nothing can be posted during the straight line. */
static bool passes_guard(zs_call_t *call)
{
    return (!zs_has_threads() && call->team->engine->guard.count == 0) || try_guard(call);
}

STRAIGHT_LINE OFF_THE_LINE static bool start_eager(zs_call_t *call)
{
    /* The team's lock is held all the way, and other threads' progress may be waiting for it. */
    bool is_brief = !zs_has_threads() || call->task.bytes <= MOST_BYTES_UNDER_LOCK;

    if (zs_call_is_eager(call) && is_brief && zs_call_algorithm(call)->direct &&
        zs_call_take_staging(call)) {
        if (passes_guard(call)) {
            return follow_line(call, zs_call_publish_eager(call), true);
        }
        if (call->whole) {
            zs_block_give_back(call->whole);
        }
    }
    start_slowly(call, false);
    return false;
}

/* The call has its id. */
static inline bool start(zs_call_t *call)
{
    call->frees_input = call->has_checksum = call->is_repeat = call->place.entered = false;
    call->attempt = 0;
    call->whole = NULL;
    /* An earlier start may have set it, and the straight line has no fence. */
    call->task.streaming = NULL;
    atomic_store_explicit(&call->record, 0, memory_order_relaxed);
    zs_team_heed_revocation(call->team);

    bool applies = zs_small_applies(call);
    if (applies && !zs_call_is_small(call)) {
        return start_eager(call);
    }
    if (!applies || !passes_guard(call)) {
        start_slowly(call, false);
        return false;
    }
    zs_signature_t signature = zs_call_fill_slot(call, &call->task.input);
    zs_call_seal(call, signature);
    return follow_line(call, signature, false);
}

STRAIGHT_LINE zs_status_t zs_call_run(zs_call_t *call)
{
    if (is_dropped(call)) {
        return ZS_OK;
    }
    call->is_registered = false;
    zs_call_find_devices(call);
    zs_lock(&call->team->lock);
    call->id = call->team->sequence++;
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

    call->is_registered = call->place.entered = call->ran_out = false;
    if (call->form == ZS_PERSISTENT && !is_dropped(call)) {
        zs_lock(&team->lock);
        call->id = persistent_id(team->inits++);
        team->out_of_order++;
        zs_unlock(&team->lock);
    }
}

STRAIGHT_LINE void zs_call_post(zs_call_t *call)
{
    zs_team_t *team = call->team;

    if (call->ran_out) {
        call->ran_out = false;
        call->fault = ZS_OK;
    }
    if (!is_dropped(call)) {
        zs_call_find_devices(call);
        zs_lock(&team->lock);
        if (call->form == ZS_PERSISTENT) {
            call->id = (call->id >> 32 << 32) | (uint32_t)(call->id + 1);
            zs_repeat_unregister(call);
        } else {
            call->id = team->sequence++;
        }
        if (!start(call)) {
            if (team->engine->thread) {
                zs_progress_thread_expect(team->engine);
            }
            return;
        }
    }
    call->status = ZS_OK;
    zs_call_tell_program(call);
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

void zs_call_wake(zs_call_t *call)
{
    if (call->form != ZS_BLOCKING && !call->is_fed) {
        zs_list_append(&call->team->runnable, &call->link);
    }
    atomic_store_explicit(&call->state, ZS_CALL_RUNNABLE, memory_order_release);
}
