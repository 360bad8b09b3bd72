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

static char *open_block(zs_call_t *call, int seat, zs_ref_t ref, const zs_block_t *own)
{
    zs_team_t *team = call->team;
    zs_tl_error_t error;
    char *data =
        seat == team->seat ? own->data : zs_block_open(team->members[seat].peer, ref, &error);

    if (!data) {
        zs_say(team,
               "cannot map a bucket of rank %d (%s). Raise ulimit -v or -n, or lower "
               "coll_zshard_bucket_limit.",
               zs_team_rank_at(team, seat), error.text);
        call->meeting->status = ZS_ERR_MEMORY;
    }
    return data;
}

unsigned zs_meeting_open_inputs(zs_call_t *call)
{
    zs_meeting_t *meeting = call->meeting;
    zs_pipeline_t *pipeline = &meeting->pipeline;
    unsigned common = ZS_OFFER_WHOLE | ZS_OFFER_PIPE | ZS_OFFER_TO_STAY;

    pipeline->task = &call->task;
    pipeline->input = zs_call_input(call);
    pipeline->seat = call->team->seat;
    pipeline->seats = call->team->seats;
    for (int seat = 0; seat < pipeline->seats; seat++) {
        const zs_guest_t *guest = &meeting->guests[seat];
        unsigned offer = guest->arrived ? guest->header.signature.offer : ZS_OFFER_REFUSAL;
        const char *input = NULL;
        if (offer & ZS_OFFER_WHOLE) {
            input = open_block(call, seat, guest->header.whole, call->whole);
        } else if (offer & (ZS_OFFER_INLINE | ZS_OFFER_REFUSAL)) {
            /* If the call runs, only a broadcast's receivers can be absent or refusing. */
            input = zs_guest_payload(guest);
            offer |= ZS_OFFER_WHOLE;
        }
        pipeline->wholes[seat] = input;
        common &= offer;
    }
    meeting->may_stay = common & ZS_OFFER_TO_STAY;
    return common;
}

void zs_meeting_open_pipes(zs_call_t *call)
{
    zs_meeting_t *meeting = call->meeting;

    for (int seat = 0; seat < call->team->seats; seat++) {
        const zs_header_t *header = &meeting->guests[seat].header;
        zs_pipe_t *pipe = header->signature.offer & ZS_OFFER_PIPE
                              ? (zs_pipe_t *)open_block(call, seat, header->pipe, call->pipe)
                              : NULL;
        meeting->pipeline.pipes[seat] = pipe;
        meeting->pipeline.chunks[seat] = pipe ? pipe->chunks : NULL;
    }
}

static void leave_inputs(const zs_call_t *call)
{
    const zs_meeting_t *meeting = call->meeting;

    for (int seat = 0; seat < call->team->seats; seat++) {
        const zs_guest_t *guest = &meeting->guests[seat];
        if (guest->arrived && guest->header.signature.offer & ZS_OFFER_WHOLE &&
            meeting->pipeline.wholes[seat]) {
            zs_block_leave(meeting->pipeline.wholes[seat], call->team->seat);
        }
    }
}

zs_step_t zs_meeting_close(zs_call_t *call, zs_status_t status)
{
    zs_team_t *team = call->team;
    zs_list_t ended;

    zs_list_init(&ended);
    zs_lock(&team->lock);
    if (call->has_turn) {
        team->turns.is_taken = false;
    }
    zs_meeting_release(team, call->meeting);
    zs_call_end(call, status, &ended);
    zs_unlock(&team->lock);
    zs_calls_complete(&ended);
    return ZS_STEP_HANDED_ON;
}

zs_step_t zs_meeting_abandon(zs_call_t *call)
{
    zs_stay_end(call);
    if (call->refuses) {
        zs_refusal_t refusal = call->place.refusal;
        zs_vote_retry(call, &refusal);
        return ZS_STEP_HANDED_ON;
    }
    return zs_meeting_close(call, ZS_ERR_UNREACHABLE);
}

zs_step_t zs_meeting_end(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_status_t status = call->meeting->status;

    leave_inputs(call);
    if (status == ZS_OK) {
        status = zs_call_settle(call, call->meeting->pipeline.bytes);
    }
    status = zs_call_await_devices(call, status);
    if (call->whole) {
        zs_team_retire(team, call->whole);
    }
    if (call->pipe && call->pipe != team->reserve) {
        zs_block_give_back(call->pipe);
    }
    return call->meeting->closes ? zs_closing_begin(call, status) : zs_meeting_close(call, status);
}

/* The fence too, since the next step may be another thread's, whose fence would not cover these
 * stores. */
void zs_meeting_note_movement(zs_call_t *call)
{
    atomic_store_explicit(&call->team->has_moved, true, memory_order_relaxed);
    zs_call_fence(call);
}

static zs_step_t run_directly(zs_call_t *call)
{
    zs_pipeline_t *pipeline = &call->meeting->pipeline;

    if (call->meeting->status == ZS_OK) {
        if (call->repeat) {
            zs_repeat_compare(call);
        }
        memcpy(pipeline->pieces, pipeline->wholes, (size_t)call->task.ranks * sizeof(void *));
        pipeline->pieces[call->task.rank] = pipeline->own_input;
        pipeline->algorithm->direct(&call->task, pipeline->pieces, pipeline->bytes);
    }
    return zs_meeting_end(call);
}

static zs_step_t wait_for(zs_call_t *call, int rank)
{
    atomic_store_explicit(&call->awaited, rank, memory_order_relaxed);
    return ZS_STEP_WAITING;
}

zs_step_t zs_meeting_await_readers(zs_call_t *call)
{
    int reader = zs_block_first_reader(call->pipe);

    return reader < 0 ? zs_meeting_end(call) : wait_for(call, zs_team_rank_at(call->team, reader));
}

zs_step_t zs_meeting_leave_pipes(zs_call_t *call)
{
    /* A broken pipeline may still have copies under way. */
    call->meeting->status = zs_call_await_devices(call, call->meeting->status);
    zs_stay_end(call);
    for (int seat = 0; seat < call->team->seats; seat++) {
        zs_block_leave(call->meeting->pipeline.pipes[seat], call->team->seat);
    }
    if (call->has_turn) {
        call->meeting->phase = ZS_MEETING_AWAITS_READERS;
        return zs_meeting_await_readers(call);
    }
    zs_team_retire(call->team, call->pipe);
    call->pipe = NULL;
    return zs_meeting_end(call);
}

static zs_step_t stream(zs_call_t *call)
{
    zs_meeting_t *meeting = call->meeting;
    zs_pipeline_state_t state = zs_pipeline_step(&meeting->pipeline);

    if (state == ZS_PIPELINE_WAITING) {
        return wait_for(call, meeting->pipeline.laggard);
    }
    zs_meeting_note_movement(call);
    if (state == ZS_PIPELINE_MOVED) {
        return ZS_STEP_MOVED;
    }
    if (state == ZS_PIPELINE_BROKEN && meeting->status == ZS_OK) {
        zs_say(call->team, "another rank ran out of memory in this %s; see its message.",
               zs_collective_name(call->task.collective));
        meeting->status = ZS_ERR_MEMORY;
    }
    zs_pipeline_cleanup(&meeting->pipeline);
    return zs_meeting_leave_pipes(call);
}

static zs_step_t await_devices(zs_call_t *call)
{
    zs_meeting_t *meeting = call->meeting;
    zs_pipeline_t *pipeline = &meeting->pipeline;
    size_t chunk_bytes = zs_pipeline_host_chunk_bytes(pipeline);

    /* Where every rank both writes and reads, short rounds have nothing to overlap. */
    pipeline->least_round = call->task.collective == ZS_BCAST ? LEAST_BCAST_ROUND : chunk_bytes;
    if (meeting->closes) {
        pipeline->least_round = LEAST_STAGED_ROUND;
    }
    if (call->uses_device && !zs_stay_settle(call, 0)) {
        return ZS_STEP_WAITING;
    }
    if (pipeline->device) {
        pipeline->least_round = chunk_bytes = meeting->device_chunk_bytes;
    }
    if (meeting->status == ZS_OK &&
        !zs_pipeline_start(pipeline, chunk_bytes, call->team->engine->settings.host_memory,
                           &call->team->stores)) {
        zs_say(call->team, "out of memory for one element from each rank. Use a smaller datatype.");
        meeting->status = ZS_ERR_MEMORY;
    }
    if (meeting->status != ZS_OK) {
        zs_pipeline_give_up(pipeline);
    } else if (pipeline->algorithm == &zs_swap) {
        zs_count(call->team->engine, ZS_COUNT_SWAPPED_CALLS, 1);
    }
    meeting->phase = ZS_MEETING_STREAMS;
    return stream(call);
}

static zs_step_t await_digests(zs_call_t *call)
{
    if (call->repeat && call->meeting->status == ZS_OK && !zs_repeat_compare(call)) {
        return wait_for(call, call->repeat->compared);
    }
    call->meeting->phase = ZS_MEETING_AWAITS_DEVICES;
    return await_devices(call);
}

static bool needs_closing(const zs_call_t *call)
{
    const zs_meeting_t *meeting = call->meeting;
    unsigned any = 0;

    if (call->task.collective == ZS_BCAST &&
        zs_offer_is_open(meeting->signatures[call->task.root]->offer)) {
        return false;
    }
    for (int rank = 0; rank < call->task.ranks; rank++) {
        any |= meeting->signatures[rank]->offer;
    }
    return any & ZS_OFFER_CLOSING;
}

static zs_step_t begin(zs_call_t *call)
{
    zs_meeting_t *meeting = call->meeting;
    const zs_task_t *task = &call->task;
    zs_pipeline_t *pipeline = &meeting->pipeline;
    zs_status_t verdict =
        meeting->arrived == task->ranks
            ? zs_signatures_judge(call->team, call->id | call->attempt, meeting->signatures)
            : ZS_OK;
    unsigned common = zs_meeting_open_inputs(call);

    if (verdict != ZS_OK) {
        meeting->status = verdict;
        return zs_meeting_end(call);
    }
    atomic_store_explicit(&call->team->has_moved, true, memory_order_relaxed);

    meeting->closes = needs_closing(call);
    pipeline->own_input = zs_call_own_input(call, pipeline->wholes[task->rank]);
    pipeline->algorithm = zs_call_algorithm(call);
    pipeline->bytes =
        task->collective == ZS_BCAST ? meeting->signatures[task->root]->bytes : task->bytes;
    if (call->repeat && zs_repeat_changes_nothing(call)) {
        return zs_meeting_end(call);
    }
    if (common & ZS_OFFER_WHOLE && pipeline->algorithm->direct) {
        return run_directly(call);
    }
    if (!(common & ZS_OFFER_PIPE)) {
        zs_turn_request(call);
        return ZS_STEP_HANDED_ON;
    }
    zs_meeting_open_pipes(call);
    if (task->collective == ZS_ALLGATHER) {
        zs_repeat_offer_digest(call);
    }
    meeting->phase = ZS_MEETING_AWAITS_DIGESTS;
    return await_digests(call);
}

/* Staging waits for its own copies, and must not hold up all progress behind a kernel. */
static bool awaits_program(const zs_call_t *call)
{
    const zs_meeting_t *meeting = call->meeting;
    bool may_stay = true;

    if (!call->uses_device || meeting->phase != ZS_MEETING_NEW || call->refuses) {
        return false;
    }
    for (int seat = 0; seat < call->team->seats; seat++) {
        may_stay &=
            meeting->guests[seat].arrived && meeting->signatures[seat]->offer & ZS_OFFER_TO_STAY;
    }
    return !may_stay && !zs_call_queues_are_due(call);
}

zs_step_t zs_meeting_step(zs_call_t *call)
{
    if (awaits_program(call)) {
        return ZS_STEP_WAITING;
    }
    if (call->team->hosts) {
        return zs_across_step(call);
    }
    if (call->team->loss.is_claimed) {
        zs_team_heed_loss(call->team);
        zs_pipeline_cleanup(&call->meeting->pipeline);
        return zs_meeting_abandon(call);
    }
    switch (call->meeting->phase) {
    case ZS_MEETING_NEW:
        if (call->is_closing) {
            return zs_closing_judge(call);
        }
        return zs_vote_count(call) ? begin(call) : ZS_STEP_HANDED_ON;
    case ZS_MEETING_AWAITS_DIGESTS:
        return await_digests(call);
    case ZS_MEETING_AWAITS_DEVICES:
        return await_devices(call);
    case ZS_MEETING_STREAMS:
        return stream(call);
    default:
        return zs_meeting_await_readers(call);
    }
}
