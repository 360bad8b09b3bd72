/*
 * Spares a large post its bucket when all ranks are posting the call at once: each then feeds its
 * pipe from the send buffer, as a blocking call does, and the call is over when the post returns.
 *
 * A rank shows on its control block that it is posting, and looks for the others while it fills the first
 * half of its bucket. That is only a hint, and the header is one that any call could write. If the
 * ranks misjudge, or one stops, a post fills the rest of its bucket and returns. Its call then goes
 * on through the pipe, from there.
 *
 * While `is_fed`, the call is its poster's to run, like a blocking one.
 */
#include "engine/meeting.h"

enum {
    BYTES_A_LOOK = 16 << 10,
    /* A post that finds nothing to do keeps looking for about as long as its bucket would take. */
    BYTES_A_SPIN = 512,
    MOST_SPINS = 1 << 16
};

/* With a progress thread, the program wants its own back as soon as can be. */
bool zs_feed_applies(const zs_call_t *call)
{
    const zs_team_t *team = call->team;

    return zs_call_input_bytes(call) > team->tuning.eager_size &&
           call->task.collective != ZS_BCAST && team->unfinished == 1 && team->ranks > 1 &&
           !team->hosts && !team->engine->crowded && !team->engine->thread &&
           call->fault == ZS_OK && !call->uses_device && !call->task.reduction.user;
}

void zs_feed_begin(zs_call_t *call, uint64_t ticket)
{
    size_t bytes = zs_call_input_bytes(call);
    size_t filled = 0;

    zs_team_show_posting(call->team, ticket);
    zs_call_take_bucket(call);
    while (call->whole && filled < bytes / 2) {
        if (zs_team_all_are_posting(call->team, ticket)) {
            zs_call_fence_bucket(call);
            call->feed = (zs_feed_t){call->whole, filled, ticket};
            call->whole = NULL;
            call->frees_input = false;
            call->is_fed = true;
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
        if (call->match->signatures[local_rank]->offer != ZS_OFFER_PIPE) {
            return false;
        }
    }
    return true;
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

        /* Pairs with the release in zs_call_wake(). */
        if (atomic_load_explicit(&call->state, memory_order_acquire) != ZS_CALL_RUNNABLE) {
            step = zs_team_progress(team) ? ZS_STEP_MOVED : ZS_STEP_WAITING;
        } else if (call->match->phase != ZS_MATCH_NEW || all_offer_only_pipes(call)) {
            step = zs_match_step(call);
        } else {
            return false;
        }
        if (step == ZS_STEP_HANDED_ON || (step == ZS_STEP_WAITING && is_last_try)) {
            return step == ZS_STEP_HANDED_ON;
        }
        idle = step == ZS_STEP_MOVED ? 0 : idle + 1;
        zs_pause();
    }
    return false;
}

/* Other ranks never read this bucket, since the header does not name it. */
static void go_on_from_bucket(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_list_t actions;
    zs_list_t ended;

    zs_call_fill_part(call, call->feed.bucket, call->feed.filled, zs_call_input_bytes(call));
    zs_call_fence_bucket(call);
    zs_list_init(&actions);
    zs_list_init(&ended);
    zs_lock(&team->lock);
    call->kept_input = call->feed.bucket->data;
    call->frees_input = true;
    call->is_fed = false;
    if (call->state == ZS_CALL_RUNNABLE) {
        zs_pipeline_t *pipeline = &call->match->pipeline;
        if (call->match->phase != ZS_MATCH_NEW) {
            pipeline->input = zs_call_input(call);
            pipeline->own_input = pipeline->own_input ? call->kept_input : NULL;
        }
        zs_call_wake(call);
    }
    if (call->place.entered) {
        zs_guard_drop_reads(&team->engine->guard, call, &actions);
    }
    zs_unlock(&team->lock);
    zs_vote_do_actions(&actions, NULL, &ended);
    zs_calls_complete(&ended);
}

void zs_feed_run(zs_call_t *call)
{
    zs_team_t *team = call->team;
    bool has_ended = run(call);

    zs_team_show_posting(team, 0);
    if (has_ended) {
        zs_count(team->engine, ZS_COUNT_FED_POSTS, 1);
    } else {
        go_on_from_bucket(call);
    }
}
