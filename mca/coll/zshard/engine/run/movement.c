#include "engine/run/movement.h"

#include "algorithms/pipeline.h"
#include "engine/device/direct.h"
#include "engine/device/queues.h"
#include "engine/device/signals.h"
#include "engine/log/message.h"
#include "engine/net/loss.h"
#include "engine/run/queued.h"

static char *open_block(zs_call_t *call, int local_rank, zs_ref_t ref, const zs_block_t *own)
{
    zs_team_t *team = call->team;
    zs_tl_error_t error;
    char *data = local_rank == team->local_rank
                     ? own->data
                     : zs_block_open(team->members[local_rank].peer, ref, &error);

    if (!data) {
        zs_say(team,
               "cannot map a bucket of rank %d (%s). Raise ulimit -v or -n, or lower "
               "coll_zshard_bucket_limit.",
               zs_team_rank_at(team, local_rank), error.text);
        call->match->status = ZS_ERR_MEMORY;
    }
    return data;
}

unsigned zs_movement_open_inputs(zs_call_t *call)
{
    zs_match_t *match = call->match;
    zs_team_t *team = call->team;
    zs_exec_t *exec = &match->exec;
    unsigned common = ZS_OFFER_WHOLE | ZS_OFFER_PIPE | ZS_OFFER_DEVICE_DIRECT;
    /* It sends nothing in this attempt, and an action of the guard may be copying its input. */
    bool is_held = call->says == ZS_SAYS_RETRY;

    exec->task = &call->task;
    exec->input = is_held ? call->task.input : zs_call_input(call);
    exec->local = (zs_group_t){.size = team->local_size, .index = team->local_rank};
    exec->hosts = team->terms.hosts;
    if (team->terms.hosts) {
        exec->local.ranks =
            team->terms.hosts->ranks + team->terms.hosts->first[team->terms.hosts->own];
        exec->across = zs_hosts_across(team->terms.hosts);
    }
    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        const zs_peer_header_t *peer = &match->peers[local_rank];
        unsigned offer = peer->arrived ? peer->header.signature.offer : ZS_OFFER_RETRY;
        const char *input = NULL;
        if (offer & ZS_OFFER_WHOLE) {
            input = open_block(call, local_rank, peer->header.whole, call->whole);
        } else if (offer & (ZS_OFFER_INLINE | ZS_OFFER_RETRY | ZS_OFFER_NCCL)) {
            /* If the call runs, only a broadcast's receivers can be absent, held or voting. */
            input = zs_peer_payload(peer);
            offer |= ZS_OFFER_WHOLE;
        } else if (offer & ZS_OFFER_PRIVATE && local_rank == team->local_rank) {
            input = zs_call_own_input(call, NULL);
        }
        exec->wholes[local_rank] = input;
        if (zs_task_exchanges(&call->task)) {
            bool is_whole = offer & ZS_OFFER_WHOLE;

            exec->block_starts[local_rank] =
                is_whole && !input ? SIZE_MAX : zs_peer_block(peer, &call->task).start;
            /* Only a sender needs a pipe, unless the devices meet there. */
            offer |= is_whole && !(offer & ZS_OFFER_DEVICE_DIRECT) ? ZS_OFFER_PIPE : 0;
        }
        common &= offer;
    }
    exec->own_input = exec->wholes[team->local_rank];
    if (!is_held) {
        exec->own_input = zs_call_own_input(call, exec->own_input);
    }
    match->may_be_direct = common & ZS_OFFER_DEVICE_DIRECT;
    return common;
}

/* A rank that has left may be outside MPI, and reads no pipe, so the pipes do not wait for it. */
static bool has_left(const zs_call_t *call, int local_rank)
{
    return call->match->peers[local_rank].header.signature.offer & ZS_OFFER_LEFT;
}

void zs_movement_open_pipes(zs_call_t *call)
{
    /* A first rank looks before the outcome, when no pipe can have been reused. */
    bool may_look = call->team->local_rank == 0 || !has_left(call, call->team->local_rank);
    zs_match_t *match = call->match;
    size_t if_none = zs_task_exchanges(&call->task) ? SIZE_MAX : 0;

    match->exec.chunk_bytes = SIZE_MAX;
    for (int local_rank = 0; local_rank < call->team->local_size; local_rank++) {
        const zs_header_t *header = &match->peers[local_rank].header;
        zs_pipe_t *pipe = may_look && header->signature.offer & ZS_OFFER_PIPE
                              ? (zs_pipe_t *)open_block(call, local_rank, header->pipe, call->pipe)
                              : NULL;
        match->exec.pipes[local_rank] = pipe;
        match->exec.chunks[local_rank] = pipe ? pipe->chunks : NULL;
        match->exec.chunk_bytes =
            zs_min(match->exec.chunk_bytes, pipe ? pipe->chunk_bytes : if_none);
    }
}

static void leave_inputs(const zs_call_t *call)
{
    const zs_match_t *match = call->match;

    for (int local_rank = 0; local_rank < call->team->local_size; local_rank++) {
        const zs_peer_header_t *peer = &match->peers[local_rank];
        if (peer->arrived && peer->header.signature.offer & ZS_OFFER_WHOLE &&
            match->exec.wholes[local_rank]) {
            zs_block_leave(match->exec.wholes[local_rank], call->team->local_rank);
        }
    }
}

zs_result_t zs_movement_end(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_status_t status = call->match->status;

    bool is_queued = call->match->exec.signals;

    leave_inputs(call);
    if (!is_queued) {
        status = status == ZS_OK ? zs_call_settle(call, call->match->exec.bytes) : status;
        call->status = zs_call_await_devices(call, status);
    }
    if (call->whole) {
        zs_team_retire(team, call->whole);
    }
    if (call->pipe && call->pipe != team->reserve) {
        zs_block_give_back(call->pipe);
    }
    call->whole = call->pipe = NULL;
    if (is_queued) {
        return zs_queued_begin(call);
    }
    return call->match->closes ? ZS_RUN_CLOSING : ZS_RUN_DONE;
}

zs_result_t zs_movement_await_readers(zs_call_t *call)
{
    int reader = zs_block_first_reader(call->pipe);

    if (reader < 0) {
        return zs_movement_end(call);
    }
    atomic_store_explicit(&call->awaited, zs_team_rank_at(call->team, reader),
                          memory_order_relaxed);
    return ZS_RUN_WAITING;
}

static void clean_up(zs_match_t *match)
{
    if (match->is_started) {
        match->exec.algorithm->cleanup(&match->exec);
        match->is_started = false;
    }
}

void zs_movement_stop(zs_call_t *call)
{
    clean_up(call->match);
    zs_direct_end(call);
}

static zs_result_t leave_pipes(zs_call_t *call)
{
    const zs_exec_t *exec = &call->match->exec;

    if (exec->signals || exec->nccl) {
        clean_up(call->match);
        zs_queued_seal(call);
    } else {
        /* A broken pipeline may still have copies under way. */
        call->match->status = zs_call_await_devices(call, call->match->status);
        zs_movement_stop(call);
    }
    if (exec->nccl) {
        return zs_queued_begin(call);
    }
    for (int member = 0; member < call->team->local_size; member++) {
        if (call->match->exec.pipes[member] && !has_left(call, call->team->local_rank)) {
            zs_block_leave(call->match->exec.pipes[member], call->team->local_rank);
        }
        if (call->pipe && has_left(call, member)) {
            zs_block_leave(call->pipe->data, member);
        }
    }
    if (call->has_turn) {
        call->match->phase = ZS_MATCH_AWAITS_READERS;
        return zs_movement_await_readers(call);
    }
    if (call->pipe) {
        zs_team_retire(call->team, call->pipe);
    }
    call->pipe = NULL;
    return zs_movement_end(call);
}

/* On one host the pipes tell the other ranks. Across hosts only the team's loss can. */
static zs_result_t run_out_of_memory(zs_call_t *call, const char *message)
{
    if (call->team->terms.hosts) {
        zs_team_lose(call->team, call->team->rank, "out of memory");
        return ZS_RUN_WAITING;
    }
    if (call->match->status == ZS_OK) {
        zs_say(call->team, "%s", message);
        call->match->status = ZS_ERR_MEMORY;
    }
    zs_pipeline_give_up(&call->match->exec);
    return leave_pipes(call);
}

static zs_result_t fail(zs_call_t *call)
{
    const zs_exec_t *exec = &call->match->exec;
    zs_text_t text = {0};

    if (exec->nccl) {
        return zs_queued_give_up(call);
    }
    if (exec->peer_count == 0) {
        zs_text_add(&text, "another rank ran out of memory in this %s; see its message.",
                    zs_task_traits(&call->task)->name);
        return run_out_of_memory(call, text.bytes);
    }
    const zs_peer_t *peer = exec->peers;
    while (peer + 1 < exec->peers + exec->peer_count && !zs_link_failure(peer->link)) {
        peer++;
    }
    zs_team_lose_link(call->team, zs_group_rank(&exec->across, peer->member), peer->link);
    return ZS_RUN_WAITING;
}

zs_result_t zs_movement_step(zs_call_t *call)
{
    zs_exec_t *exec = &call->match->exec;
    zs_step_t step = exec->algorithm->step(exec);

    atomic_store_explicit(&call->awaited, exec->laggard, memory_order_relaxed);
    if (exec->signals) {
        zs_signals_heed_error(call);
    }
    if (step == ZS_WAITING) {
        return ZS_RUN_WAITING;
    }
    zs_team_note_movement(call->team);
    /* The next step may be another thread's, whose fence would not cover these stores. */
    zs_call_fence(call);
    if (step == ZS_FAILED) {
        return fail(call);
    }
    return step == ZS_DONE ? leave_pipes(call) : ZS_RUN_MOVED;
}

static bool link_peers(zs_call_t *call)
{
    zs_team_t *team = call->team;
    const zs_exec_t *exec = &call->match->exec;

    for (int i = 0; i < exec->peer_count; i++) {
        zs_peer_t *peer = &exec->peers[i];
        int rank = zs_group_rank(&exec->across, peer->member);
        peer->send_tag = zs_tag(team, call->id, ZS_TAG_DATA, team->rank);
        peer->receive_tag = zs_tag(team, call->id, ZS_TAG_DATA, rank);
        if (!(peer->link = zs_team_link(team, rank))) {
            return false;
        }
    }
    return true;
}

static bool offers_swap(const zs_pipe_t *pipe)
{
    return pipe && pipe->offers_swap;
}

/* Each host decides for itself whether its chunks are on its devices: the wire cannot tell. */
zs_result_t zs_movement_start(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_match_t *match = call->match;
    zs_exec_t *exec = &match->exec;

    match->phase = ZS_MATCH_AWAITS_DEVICES;
    if (call->device.is_used && !zs_direct_settle(call)) {
        return ZS_RUN_WAITING;
    }
    zs_plan_t plan = zs_plan(
        &call->task, &team->terms,
        (zs_offers_t){.bytes = exec->bytes,
                      .chunk_bytes = exec->chunk_bytes,
                      .all_can_swap = match->status == ZS_OK && team->local_size == 2 &&
                                      offers_swap(exec->pipes[0]) && offers_swap(exec->pipes[1]),
                      .has_repeats = team->terms.hosts && exec->own_digest,
                      .is_staged = match->closes && !exec->device,
                      .is_direct = exec->device});
    exec->algorithm = plan.algorithm;
    exec->least_round = plan.least_round;
    exec->memory = team->engine->settings.host_memory;
    exec->habit = &team->stores;
    exec->context = NULL;
    exec->peer_count = 0;
    exec->laggard = ZS_NOBODY;
    match->phase = ZS_MATCH_MOVES;
    exec->witness = zs_call_witness(call);

    /* Its senders wait for this rank, even if it could not map some other's bucket. */
    match->is_started = match->status == ZS_OK || plan.algorithm == &zs_exchange;
    if (!match->is_started || !plan.algorithm->init(exec) || !link_peers(call)) {
        return run_out_of_memory(
            call, "out of memory for one element from each rank. Use a smaller datatype.");
    }
    zs_count(team->engine, ZS_COUNT_SWAPPED_CALLS, plan.algorithm == &zs_swap);
    return zs_movement_step(call);
}
