/*
 * Runs a call of one host whose headers have met. Every choice here rests on the headers alone, so
 * all ranks make the same: fail, run directly, run a pipeline now, or wait for a turn.
 */
#include "engine/meeting.h"
#include "engine/message.h"
#include "engine/network.h"
#include "engine/on_device.h"
#include "engine/repeat.h"

/* What makes a round worth its overhead, which with a device is several calls of the driver. */
enum { LEAST_BCAST_ROUND = 32 << 10, LEAST_STAGED_ROUND = 256 << 10 };

static char *open_block(zs_call_t *call, int local_rank, zs_ref_t ref, const zs_block_t *own)
{
    zs_team_t *team = call->team;
    zs_tl_error_t error;
    char *data =
        local_rank == team->local_rank ? own->data : zs_block_open(team->members[local_rank].peer, ref, &error);

    if (!data) {
        zs_say(team,
               "cannot map a bucket of rank %d (%s). Raise ulimit -v or -n, or lower "
               "coll_zshard_bucket_limit.",
               zs_team_rank_at(team, local_rank), error.text);
        call->match->status = ZS_ERR_MEMORY;
    }
    return data;
}

unsigned zs_match_open_inputs(zs_call_t *call)
{
    zs_match_t *match = call->match;
    zs_pipeline_t *pipeline = &match->pipeline;
    unsigned common = ZS_OFFER_WHOLE | ZS_OFFER_PIPE | ZS_OFFER_DEVICE_DIRECT;

    pipeline->task = &call->task;
    pipeline->input = zs_call_input(call);
    pipeline->local_rank = call->team->local_rank;
    pipeline->local_size = call->team->local_size;
    for (int local_rank = 0; local_rank < pipeline->local_size; local_rank++) {
        const zs_peer_header_t *peer = &match->peers[local_rank];
        unsigned offer = peer->arrived ? peer->header.signature.offer : ZS_OFFER_RETRY;
        const char *input = NULL;
        if (offer & ZS_OFFER_WHOLE) {
            input = open_block(call, local_rank, peer->header.whole, call->whole);
        } else if (offer & (ZS_OFFER_INLINE | ZS_OFFER_RETRY)) {
            /* If the call runs, only a broadcast's receivers can be absent or refusing. */
            input = zs_peer_payload(peer);
            offer |= ZS_OFFER_WHOLE;
        }
        pipeline->wholes[local_rank] = input;
        common &= offer;
    }
    match->may_be_direct = common & ZS_OFFER_DEVICE_DIRECT;
    return common;
}

void zs_match_open_pipes(zs_call_t *call)
{
    zs_match_t *match = call->match;

    for (int local_rank = 0; local_rank < call->team->local_size; local_rank++) {
        const zs_header_t *header = &match->peers[local_rank].header;
        zs_pipe_t *pipe = header->signature.offer & ZS_OFFER_PIPE
                              ? (zs_pipe_t *)open_block(call, local_rank, header->pipe, call->pipe)
                              : NULL;
        match->pipeline.pipes[local_rank] = pipe;
        match->pipeline.chunks[local_rank] = pipe ? pipe->chunks : NULL;
    }
}

static void leave_inputs(const zs_call_t *call)
{
    const zs_match_t *match = call->match;

    for (int local_rank = 0; local_rank < call->team->local_size; local_rank++) {
        const zs_peer_header_t *peer = &match->peers[local_rank];
        if (peer->arrived && peer->header.signature.offer & ZS_OFFER_WHOLE &&
            match->pipeline.wholes[local_rank]) {
            zs_block_leave(match->pipeline.wholes[local_rank], call->team->local_rank);
        }
    }
}

zs_step_t zs_match_close(zs_call_t *call, zs_status_t status)
{
    zs_team_t *team = call->team;
    zs_list_t ended;

    zs_list_init(&ended);
    zs_lock(&team->lock);
    if (call->has_turn) {
        team->turns.is_taken = false;
    }
    zs_match_release(team, call->match);
    zs_call_end(call, status, &ended);
    zs_unlock(&team->lock);
    zs_calls_complete(&ended);
    return ZS_STEP_HANDED_ON;
}

zs_step_t zs_match_abandon(zs_call_t *call)
{
    zs_direct_end(call);
    if (call->asks_retry) {
        zs_retry_request_t retry_request = call->place.retry_request;
        zs_vote_retry(call, &retry_request);
        return ZS_STEP_HANDED_ON;
    }
    return zs_match_close(call, ZS_ERR_UNREACHABLE);
}

zs_step_t zs_match_end(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_status_t status = call->match->status;

    leave_inputs(call);
    if (status == ZS_OK) {
        status = zs_call_settle(call, call->match->pipeline.bytes);
    }
    status = zs_call_await_devices(call, status);
    if (call->whole) {
        zs_team_retire(team, call->whole);
    }
    if (call->pipe && call->pipe != team->reserve) {
        zs_block_give_back(call->pipe);
    }
    return call->match->closes ? zs_closing_begin(call, status) : zs_match_close(call, status);
}

/* The fence too, since the next step may be another thread's, whose fence would not cover these
 * stores. */
void zs_match_note_movement(zs_call_t *call)
{
    atomic_store_explicit(&call->team->has_moved, true, memory_order_relaxed);
    zs_call_fence(call);
}

static zs_step_t run_directly(zs_call_t *call)
{
    zs_pipeline_t *pipeline = &call->match->pipeline;

    if (call->match->status == ZS_OK) {
        if (call->repeat) {
            zs_repeat_compare(call);
        }
        memcpy(pipeline->pieces, pipeline->wholes, (size_t)call->task.ranks * sizeof(void *));
        pipeline->pieces[call->task.rank] = pipeline->own_input;
        pipeline->algorithm->direct(&call->task, pipeline->pieces, pipeline->bytes);
    }
    return zs_match_end(call);
}

static zs_step_t wait_for(zs_call_t *call, int rank)
{
    atomic_store_explicit(&call->awaited, rank, memory_order_relaxed);
    return ZS_STEP_WAITING;
}

zs_step_t zs_match_await_readers(zs_call_t *call)
{
    int reader = zs_block_first_reader(call->pipe);

    return reader < 0 ? zs_match_end(call) : wait_for(call, zs_team_rank_at(call->team, reader));
}

zs_step_t zs_match_leave_pipes(zs_call_t *call)
{
    /* A broken pipeline may still have copies under way. */
    call->match->status = zs_call_await_devices(call, call->match->status);
    zs_direct_end(call);
    for (int local_rank = 0; local_rank < call->team->local_size; local_rank++) {
        zs_block_leave(call->match->pipeline.pipes[local_rank], call->team->local_rank);
    }
    if (call->has_turn) {
        call->match->phase = ZS_MATCH_AWAITS_READERS;
        return zs_match_await_readers(call);
    }
    zs_team_retire(call->team, call->pipe);
    call->pipe = NULL;
    return zs_match_end(call);
}

static zs_step_t stream(zs_call_t *call)
{
    zs_match_t *match = call->match;
    zs_pipeline_state_t state = zs_pipeline_step(&match->pipeline);

    if (state == ZS_PIPELINE_WAITING) {
        return wait_for(call, match->pipeline.laggard);
    }
    zs_match_note_movement(call);
    if (state == ZS_PIPELINE_MOVED) {
        return ZS_STEP_MOVED;
    }
    if (state == ZS_PIPELINE_BROKEN && match->status == ZS_OK) {
        zs_say(call->team, "another rank ran out of memory in this %s; see its message.",
               zs_collective_name(call->task.collective));
        match->status = ZS_ERR_MEMORY;
    }
    zs_pipeline_cleanup(&match->pipeline);
    return zs_match_leave_pipes(call);
}

static zs_step_t await_devices(zs_call_t *call)
{
    zs_match_t *match = call->match;
    zs_pipeline_t *pipeline = &match->pipeline;
    size_t chunk_bytes = zs_pipeline_host_chunk_bytes(pipeline);

    /* Where every rank both writes and reads, short rounds have nothing to overlap. */
    pipeline->least_round = call->task.collective == ZS_BCAST ? LEAST_BCAST_ROUND : chunk_bytes;
    if (match->closes) {
        pipeline->least_round = LEAST_STAGED_ROUND;
    }
    if (call->uses_device && !zs_direct_settle(call, 0)) {
        return ZS_STEP_WAITING;
    }
    if (pipeline->device) {
        pipeline->least_round = chunk_bytes = match->device_chunk_bytes;
    }
    if (match->status == ZS_OK &&
        !zs_pipeline_start(pipeline, chunk_bytes, call->team->engine->settings.host_memory,
                           &call->team->stores)) {
        zs_say(call->team, "out of memory for one element from each rank. Use a smaller datatype.");
        match->status = ZS_ERR_MEMORY;
    }
    if (match->status != ZS_OK) {
        zs_pipeline_give_up(pipeline);
    } else if (pipeline->algorithm == &zs_swap) {
        zs_count(call->team->engine, ZS_COUNT_SWAPPED_CALLS, 1);
    }
    match->phase = ZS_MATCH_STREAMS;
    return stream(call);
}

static zs_step_t await_digests(zs_call_t *call)
{
    if (call->repeat && call->match->status == ZS_OK && !zs_repeat_compare(call)) {
        return wait_for(call, call->repeat->compared);
    }
    call->match->phase = ZS_MATCH_AWAITS_DEVICES;
    return await_devices(call);
}

static bool needs_closing(const zs_call_t *call)
{
    const zs_match_t *match = call->match;
    unsigned any = 0;

    if (call->task.collective == ZS_BCAST &&
        zs_offer_is_open(match->signatures[call->task.root]->offer)) {
        return false;
    }
    for (int rank = 0; rank < call->task.ranks; rank++) {
        any |= match->signatures[rank]->offer;
    }
    return any & ZS_OFFER_CLOSING;
}

static zs_step_t begin(zs_call_t *call)
{
    zs_match_t *match = call->match;
    const zs_task_t *task = &call->task;
    zs_pipeline_t *pipeline = &match->pipeline;
    zs_status_t outcome =
        match->arrived == task->ranks
            ? zs_signatures_judge(call->team, call->id | call->attempt, match->signatures)
            : ZS_OK;
    unsigned common = zs_match_open_inputs(call);

    if (outcome != ZS_OK) {
        match->status = outcome;
        return zs_match_end(call);
    }
    atomic_store_explicit(&call->team->has_moved, true, memory_order_relaxed);

    match->closes = needs_closing(call);
    pipeline->own_input = zs_call_own_input(call, pipeline->wholes[task->rank]);
    pipeline->algorithm = zs_call_algorithm(call);
    pipeline->bytes =
        task->collective == ZS_BCAST ? match->signatures[task->root]->bytes : task->bytes;
    if (call->repeat && zs_repeat_changes_nothing(call)) {
        return zs_match_end(call);
    }
    if (common & ZS_OFFER_WHOLE && pipeline->algorithm->direct) {
        return run_directly(call);
    }
    if (!(common & ZS_OFFER_PIPE)) {
        zs_turn_request(call);
        return ZS_STEP_HANDED_ON;
    }
    zs_match_open_pipes(call);
    if (task->collective == ZS_ALLGATHER) {
        zs_repeat_offer_digest(call);
    }
    match->phase = ZS_MATCH_AWAITS_DIGESTS;
    return await_digests(call);
}

/* Staging waits for its own copies, and must not hold up all progress behind a kernel. */
static bool awaits_program(const zs_call_t *call)
{
    const zs_match_t *match = call->match;
    bool may_be_direct = true;

    if (!call->uses_device || match->phase != ZS_MATCH_NEW || call->asks_retry) {
        return false;
    }
    for (int local_rank = 0; local_rank < call->team->local_size; local_rank++) {
        may_be_direct &=
            match->peers[local_rank].arrived && match->signatures[local_rank]->offer & ZS_OFFER_DEVICE_DIRECT;
    }
    return !may_be_direct && !zs_call_queues_are_due(call);
}

zs_step_t zs_match_step(zs_call_t *call)
{
    if (awaits_program(call)) {
        return ZS_STEP_WAITING;
    }
    if (call->team->hosts) {
        return zs_across_step(call);
    }
    if (call->team->loss.is_claimed) {
        zs_team_heed_loss(call->team);
        zs_pipeline_cleanup(&call->match->pipeline);
        return zs_match_abandon(call);
    }
    switch (call->match->phase) {
    case ZS_MATCH_NEW:
        if (call->is_closing) {
            return zs_closing_judge(call);
        }
        return zs_vote_count(call) ? begin(call) : ZS_STEP_HANDED_ON;
    case ZS_MATCH_AWAITS_DIGESTS:
        return await_digests(call);
    case ZS_MATCH_AWAITS_DEVICES:
        return await_devices(call);
    case ZS_MATCH_STREAMS:
        return stream(call);
    default:
        return zs_match_await_readers(call);
    }
}
