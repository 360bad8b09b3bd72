/*
 * What the guard's decisions mean for a team. A header is a rank's vote on an attempt: to run the
 * call, or to refuse it. If any rank refuses, all try again under the other attempt bit.
 */
#include <stdlib.h>

#include "engine/hold.h"
#include "engine/meeting.h"
#include "engine/repeat.h"
#include "engine/streams.h"

/*
 * Needs the team's lock. The call's match is opened ahead of its header, which keeps the team
 * collecting, and tells the guard when another rank is waiting.
 */
static void hold(zs_call_t *call)
{
    zs_team_t *team = call->team;
    bool has_peers = team->state == ZS_TEAM_READY || team->state == ZS_TEAM_UNMET;
    zs_match_t *match = has_peers ? zs_match_find(team, call->id | call->attempt) : NULL;

    team->out_of_order++;
    call->is_held = true;
    call->held_in = match;
    if (match) {
        match->held = call;
        team->crossed = true;
    }
    /* Whether a rank is waiting is not known of another host, nor without memory for a match. */
    if (has_peers && (!match || match->arrived > 0 || team->hosts)) {
        zs_guard_contest(&team->engine->guard, call);
    }
}

void zs_vote_contest_held(zs_team_t *team)
{
    ZS_LIST_EACH (link, &team->pending) {
        zs_call_t *call = ZS_CONTAINER(link, zs_call_t, pending_link);
        if (call->is_held) {
            zs_guard_contest(&team->engine->guard, call);
        }
    }
}

static void cast(zs_call_t *call, bool asks_retry)
{
    zs_team_t *team = call->team;

    zs_lock(&team->lock);
    if (call->is_held) {
        team->out_of_order--;
        call->is_held = false;
        if (call->held_in) {
            call->held_in->held = NULL;
        }
    }
    call->asks_retry = asks_retry;
    if (call->match) {
        zs_call_wake(call);
    } else if (team->ranks > 1) {
        zs_call_enqueue(call);
    }
    zs_unlock(&team->lock);
}

void zs_vote_defer(zs_call_t *call, zs_list_t *actions)
{
    /* A repeat's input must be copied even in place: the program may reuse the first's output. */
    call->place.wants_copy = call->form != ZS_BLOCKING && (call->frees_input || call->is_repeat);
    call->place.wants_digests = call->is_repeat;
    call->frees_input = false;
    zs_guard_enter(&call->team->engine->guard, call, actions);
    /* Otherwise the call has a blocker, and its actions may soon be another thread's. */
    if (actions->previous == &call->place.action_link) {
        call->copies_in_post = true;
    }
    hold(call);
}

void zs_vote_do_actions(zs_list_t *actions, const zs_call_t *last, zs_list_t *ended)
{
    for (zs_list_t *link; (link = zs_list_pop(actions));) {
        zs_call_t *call = ZS_CONTAINER(link, zs_call_t, place.action_link);
        zs_team_t *team = call->team;
        if (call->form == ZS_HOLD) {
            zs_hold_grant(call);
            continue;
        }
        /* It is not set aside for its stream: the late tensors' writers must find it waiting. */
        if (call->place.action == ZS_ACTION_PART) {
            zs_call_fill_bucket(call);
            call->copies_in_post = false;
            zs_guard_action_done(&team->engine->guard, call, actions);
            continue;
        }
        if (call->place.action != ZS_ACTION_COPY && zs_call_awaits_stream(call)) {
            zs_streams_await(call, NULL);
            continue;
        }
        if (call->place.action == ZS_ACTION_GO) {
            bool is_alone = team->ranks == 1;
            cast(call, false);
            if (is_alone) {
                zs_call_run_alone(call, ended);
            }
            continue;
        }
        if (call->place.action == ZS_ACTION_COPY) {
            zs_call_fill_bucket(call);
            if (zs_call_awaits_stream(call) && call->frees_input && call->task.input.queue) {
                zs_streams_await(call, last);
                continue;
            }
        } else {
            /* Another thread may have finished a call that came between the two. */
            zs_repeat_take_digests(call, call->place.follows == last ? last : NULL);
        }
        zs_guard_action_done(&team->engine->guard, call, actions);
    }
}

bool zs_vote_refuse_one(zs_engine_t *engine)
{
    zs_call_t *call = zs_guard_next_retry(&engine->guard, engine->runtime.clock(true));

    if (call) {
        cast(call, true);
    }
    return call != NULL;
}

/* A bucket serves again; the rest is made anew. */
void zs_vote_withdraw(zs_call_t *call)
{
    const zs_peer_header_t *own = &call->match->peers[call->team->local_rank];
    size_t bytes = zs_call_input_bytes(call);

    /* A call in its turn keeps its pipe, which may be the team's reserve. */
    if (call->pipe && !call->has_turn) {
        zs_block_give_back(call->pipe);
        call->pipe = NULL;
    }
    if (call->whole && !call->frees_input) {
        zs_block_give_back(call->whole);
        call->whole = NULL;
    }
    /* The slot held the only copy. */
    if (call->frees_input && !call->whole && !call->device_bucket && !call->kept_input &&
        bytes > 0 && call->fault == ZS_OK) {
        call->kept_input = malloc(bytes);
        if (call->kept_input) {
            memcpy(call->kept_input, zs_peer_payload(own), bytes);
        } else {
            zs_call_run_out(call);
        }
    }
}

void zs_vote_next_attempt(zs_call_t *call)
{
    atomic_store_explicit(&call->state, ZS_CALL_WAITING, memory_order_relaxed);
    zs_match_release(call->team, call->match);
    call->match = NULL;
    call->attempt ^= ZS_ATTEMPT_BIT;
    call->is_retried = true;
}

void zs_vote_again(zs_call_t *call)
{
    zs_vote_withdraw(call);
    zs_lock(&call->team->lock);
    zs_vote_next_attempt(call);
    zs_call_enqueue(call);
    zs_unlock(&call->team->lock);
}

/* With a retry request the call starts a new attempt. Without, it keeps its match for when it is free.
 */
static void park(zs_call_t *call, const zs_retry_request_t *retry_request)
{
    zs_team_t *team = call->team;
    zs_list_t actions;
    zs_list_t ended;

    zs_list_init(&actions);
    zs_list_init(&ended);
    zs_lock(&team->lock);
    atomic_store_explicit(&call->state, ZS_CALL_WAITING, memory_order_relaxed);
    /* A call that touches no bytes is not in the guard, though its peers may be. */
    if (call->place.entered) {
        zs_guard_park(&team->engine->guard, call, retry_request, &actions);
    }
    if (retry_request) {
        zs_vote_next_attempt(call);
        if (call->place.entered) {
            hold(call);
        } else {
            zs_call_enqueue(call);
        }
    }
    zs_unlock(&team->lock);
    zs_vote_do_actions(&actions, NULL, &ended);
    zs_calls_complete(&ended);
}

void zs_vote_retry(zs_call_t *call, const zs_retry_request_t *retry_request)
{
    if (!call->asks_retry) {
        zs_vote_withdraw(call);
    }
    park(call, retry_request);
}

void zs_vote_take_back(zs_call_t *call, zs_list_t *actions)
{
    zs_guard_park(&call->team->engine->guard, call, NULL, actions);
    hold(call);
}

/* Ranks may already have left such a broadcast, so it is never tried again. */
static bool is_open_root(const zs_signature_t *signature, int rank)
{
    return signature->collective == ZS_BCAST && signature->shape == (uint32_t)rank &&
           zs_offer_is_open(signature->offer);
}

bool zs_vote_count(zs_call_t *call)
{
    const zs_match_t *match = call->match;
    const zs_retry_request_t *retry_request = NULL;
    bool is_final = false;

    for (int rank = call->task.ranks - 1; rank >= 0; rank--) {
        const zs_peer_header_t *peer = &match->peers[rank];
        if (peer->arrived && peer->header.signature.offer & ZS_OFFER_RETRY) {
            retry_request = &peer->header.retry_request;
        }
        is_final |= peer->arrived && is_open_root(&peer->header.signature, rank);
    }
    if (!retry_request || (is_final && !call->asks_retry)) {
        return true;
    }
    zs_vote_retry(call, is_final ? NULL : retry_request);
    return false;
}
