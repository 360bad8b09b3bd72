#include "engine/core/post/feed.h"

#include "engine/core/advance.h"
#include "engine/core/work.h"
#include "engine/guard/guard.h"
#include "engine/match/match.h"
#include "engine/match/publish.h"
#include "engine/run/bucket.h"

enum {
    BYTES_A_LOOK = 16 << 10,
    BYTES_A_SHOW = 2 * ZS_FILLED_PIECE,
    /* A post that finds nothing to do keeps looking for about as long as its bucket would take. */
    BYTES_A_SPIN = 512,
    MOST_SPINS = 1 << 16
};

bool zs_feed_applies(const zs_call_t *call)
{
    const zs_team_t *team = call->team;

    if (team->ranks == 1 || team->terms.hosts || call->fault != ZS_OK || call->device.is_used) {
        return false;
    }
    if (zs_task_is_from_root(&call->task)) {
        return zs_call_input_bytes(call) > ZS_FILLED_PIECE;
    }
    /* With a progress thread, the program wants its own back as soon as can be. */
    return zs_call_input_bytes(call) > team->terms.eager_size &&
           zs_task_traits(&call->task)->input != ZS_BLOCKS_AT_ROOT && team->unfinished == 1 &&
           !team->engine->crowded && !team->engine->thread && !call->task.reduction.user;
}

static void begin_as_root(zs_call_t *call)
{
    zs_call_take_bucket(call);
    if (call->whole) {
        zs_block_show_filled(call->whole, 0);
        call->feed.is_on = true;
    } else {
        zs_call_fill_bucket(call);
    }
}

void zs_feed_begin(zs_call_t *call, uint64_t ticket)
{
    size_t bytes = zs_call_input_bytes(call);
    size_t filled = 0;

    if (zs_task_is_from_root(&call->task)) {
        begin_as_root(call);
        return;
    }
    zs_team_show_posting(call->team, ticket);
    zs_call_take_bucket(call);
    while (call->whole && filled < bytes / 2) {
        if (zs_team_all_are_posting(call->team, ticket)) {
            zs_call_fence_bucket(call);
            call->feed.bucket = call->whole;
            call->feed.filled = filled;
            call->feed.ticket = ticket;
            call->whole = NULL;
            call->source = ZS_FROM_BUFFER;
            call->feed.is_on = true;
            return;
        }
        size_t end = zs_min(bytes, filled + BYTES_A_LOOK);
        zs_call_fill_part(call, call->whole, filled, end);
        filled = end;
    }
    zs_team_show_posting(call->team, 0);
    zs_call_fill_part(call, call->whole, filled, bytes);
    zs_call_fence_bucket(call);
}

/* Only then does the call run to its end without changing hands. */
static bool all_offer_only_pipes(const zs_call_t *call)
{
    for (int local_rank = 0; local_rank < call->team->local_size; local_rank++) {
        if ((call->match->signatures[local_rank]->offer & ~ZS_OFFER_TABLE) != ZS_OFFER_PIPE) {
            return false;
        }
    }
    return !zs_task_exchanges(&call->task) ||
           zs_signatures_balance(call->team, call->match->signatures);
}

/* Returns whether the call has ended, and is no longer the caller's to touch. */
static bool run(zs_call_t *call)
{
    zs_team_t *team = call->team;
    size_t patience = zs_min(zs_call_input_bytes(call) / BYTES_A_SPIN, MOST_SPINS);

    for (size_t idle = 0; idle < patience;) {
        /* Before the step, since a rank also stops posting when it has sent all. */
        bool is_last_try = idle > 0 && !zs_team_all_are_posting(team, call->feed.ticket);
        zs_step_t step;

        /* Pairs with the release in zs_call_move(). */
        if (atomic_load_explicit(&call->state, memory_order_acquire) != ZS_CALL_RUNNING) {
            step = zs_team_progress(team) ? ZS_MOVED : ZS_WAITING;
        } else if (call->match->phase != ZS_MATCH_NEW || all_offer_only_pipes(call)) {
            step = zs_call_step(call);
        } else {
            return false;
        }
        if (step == ZS_DONE || (step == ZS_WAITING && is_last_try)) {
            return step == ZS_DONE;
        }
        idle = step == ZS_MOVED ? 0 : idle + 1;
        zs_pause();
    }
    return false;
}

/* The input is all in a bucket, so any thread may run the call. Needs the lock, and lets go of it.
 */
static void turn_off(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_work_t work;

    zs_work_init(&work);
    call->feed.is_on = false;
    if (call->state == ZS_CALL_RUNNING) {
        zs_list_append(&team->running, &call->link);
    }
    if (call->place.entered) {
        zs_guard_drop_reads(&team->engine->guard, call, &work.actions);
    }
    zs_unlock(&team->lock);
    zs_work_do(&work);
}

/* Other ranks never read this bucket, since the header does not name it. */
static void go_on_from_bucket(zs_call_t *call)
{
    zs_call_fill_part(call, call->feed.bucket, call->feed.filled, zs_call_input_bytes(call));
    zs_call_fence_bucket(call);
    zs_lock(&call->team->lock);
    call->kept_input = call->feed.bucket->data;
    call->source = ZS_FROM_COPY;
    if (call->state == ZS_CALL_RUNNING && call->match->phase != ZS_MATCH_NEW) {
        zs_exec_t *exec = &call->match->exec;

        exec->input = zs_call_input(call);
        exec->own_input = exec->own_input ? call->kept_input : NULL;
    }
    turn_off(call);
}

static void run_as_root(zs_call_t *call)
{
    size_t bytes = zs_call_input_bytes(call);

    for (size_t filled = 0, end; filled < bytes; filled = end) {
        end = zs_min(bytes, filled + BYTES_A_SHOW);
        zs_call_fill_part(call, call->whole, filled, end);
        zs_call_fence_bucket(call);
        zs_block_show_filled(call->whole, end);
    }
    zs_lock(&call->team->lock);
    turn_off(call);
}

void zs_feed_run(zs_call_t *call)
{
    zs_team_t *team = call->team;

    if (zs_task_is_from_root(&call->task)) {
        run_as_root(call);
        return;
    }
    bool has_ended = run(call);

    zs_team_show_posting(team, 0);
    if (has_ended) {
        zs_count(team->engine, ZS_COUNT_FED_POSTS, 1);
    } else {
        go_on_from_bucket(call);
    }
}
