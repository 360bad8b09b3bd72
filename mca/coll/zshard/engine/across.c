/*
 * Runs a call of a team of many hosts, once this host's headers have met. Every choice here rests
 * on the verdict alone, so all ranks make the same: try again, fail, take the verdict's data, go
 * round the ring now, or wait for a turn.
 */
#include <stdlib.h>

#include "algorithms/doubling.h"
#include "algorithms/ring.h"
#include "engine/meeting.h"
#include "engine/network.h"
#include "engine/on_device.h"
#include "engine/repeat.h"

typedef struct zs_journey {
    zs_ring_t ring;
    int next, previous;   /* ranks */
    bool gathers_digests; /* in this leg */
    bool has_travelled;   /* every leg is done here */
    zs_digest_t own_digest;
    zs_digest_t digests[]; /* if any rank repeats */
} journey_t;

static zs_step_t out_of_memory(zs_call_t *call)
{
    zs_team_lose(call->team, call->team->rank, "out of memory");
    return ZS_STEP_WAITING;
}

static void end_journey(zs_meeting_t *meeting)
{
    if (meeting->journey) {
        zs_ring_cleanup(&meeting->journey->ring);
        free(meeting->journey);
        meeting->journey = NULL;
    }
}

static zs_step_t abandon(zs_call_t *call)
{
    zs_agreement_cleanup(call);
    end_journey(call->meeting);
    return zs_meeting_abandon(call);
}

static zs_step_t deliver_gather(zs_call_t *call, const char *data)
{
    const zs_task_t *task = &call->task;
    const void **shards = malloc((size_t)task->ranks * sizeof(void *));

    if (!shards) {
        return out_of_memory(call);
    }
    zs_doubling_shards(task, call->team->hosts, data, shards);
    for (int rank = 0; call->repeat && rank < task->ranks; rank++) {
        zs_repeat_note(
            call, rank,
            zs_buffer_digest(zs_buffer_of(shards[rank]), zs_shard_bytes(&task->shards, rank)));
    }
    zs_allgather.direct(task, shards, task->bytes);
    free(shards);
    return ZS_STEP_MOVED;
}

static zs_step_t deliver(zs_call_t *call)
{
    const char *data = call->meeting->agreement.data;

    if (call->task.collective != ZS_ALLGATHER) {
        zs_doubling_deliver(&call->task, data, call->meeting->pipeline.bytes);
    } else if (deliver_gather(call, data) == ZS_STEP_WAITING) {
        return ZS_STEP_WAITING;
    }
    zs_agreement_cleanup(call);
    return zs_meeting_end(call);
}

static bool link_lane(zs_call_t *call, journey_t *journey)
{
    zs_team_t *team = call->team;
    zs_lane_t *lane = &journey->ring.lane;

    journey->next = zs_hosts_rank(team->hosts, zs_hosts_around(team->hosts, 1), team->seat);
    journey->previous = zs_hosts_rank(team->hosts, zs_hosts_around(team->hosts, -1), team->seat);
    lane->next = zs_team_link(team, journey->next);
    lane->previous = zs_team_link(team, journey->previous);
    lane->data_to_next = zs_tag(team, call->id, ZS_TAG_RING, team->rank);
    lane->data_from_previous = zs_tag(team, call->id, ZS_TAG_RING, journey->previous);
    return lane->next && lane->previous;
}

/* Returns whether every leg is done here. */
static bool travel(zs_call_t *call, bool *moved)
{
    journey_t *journey = call->meeting->journey;

    for (;;) {
        zs_pipeline_state_t state = zs_pipeline_step(journey->ring.pipeline);
        *moved |= state != ZS_PIPELINE_WAITING;
        if (state != ZS_PIPELINE_DONE) {
            return false;
        }
        for (int rank = 0; journey->gathers_digests && call->repeat && rank < call->task.ranks;
             rank++) {
            zs_repeat_note(call, rank, journey->digests[rank]);
        }
        journey->gathers_digests = false;
        if (!zs_ring_begin_next_leg(&journey->ring)) {
            return true;
        }
    }
}

static zs_step_t go_round(zs_call_t *call)
{
    zs_meeting_t *meeting = call->meeting;
    journey_t *journey = meeting->journey;
    const zs_lane_t *lane = &journey->ring.lane;
    bool moved = false;

    journey->has_travelled = journey->has_travelled || travel(call, &moved);
    if (moved) {
        zs_meeting_note_movement(call);
    }
    if (journey->has_travelled && zs_ring_finish(&journey->ring)) {
        end_journey(meeting);
        return zs_meeting_leave_pipes(call);
    }
    if (lane->has_failed) {
        bool is_next = zs_link_failure(lane->next);
        zs_team_lose_link(call->team, is_next ? journey->next : journey->previous,
                          is_next ? lane->next : lane->previous);
    }
    return moved ? ZS_STEP_MOVED : ZS_STEP_WAITING;
}

/* Each host decides for itself whether its chunks are on its devices: the wire cannot tell. */
static zs_step_t set_out(zs_call_t *call)
{
    journey_t *journey = call->meeting->journey;
    zs_ring_t *ring = &journey->ring;

    if (call->uses_device && !zs_stay_settle(call, ring->pipe_bytes)) {
        return ZS_STEP_WAITING;
    }
    if (!zs_ring_plan(ring) || (call->team->seat < ring->lanes && !link_lane(call, journey))) {
        return out_of_memory(call);
    }
    if (journey->gathers_digests) {
        journey->own_digest = zs_repeat_input_digest(call);
        zs_ring_begin_gathering(ring, &journey->own_digest, journey->digests, sizeof(zs_digest_t));
    } else {
        zs_ring_begin_next_leg(ring);
    }
    atomic_store_explicit(&call->awaited,
                          call->team->seat < ring->lanes ? journey->previous
                                                         : zs_team_rank_at(call->team, 0),
                          memory_order_relaxed);
    call->meeting->phase = ZS_MEETING_STREAMS;
    return go_round(call);
}

static zs_step_t prepare_journey(zs_call_t *call, const zs_summary_t *verdict)
{
    zs_meeting_t *meeting = call->meeting;
    size_t digests = verdict->flags & ZS_SUMMARY_REPEATS && call->task.collective == ZS_ALLGATHER
                         ? (size_t)call->task.ranks
                         : 0;
    journey_t *journey = calloc(1, sizeof *journey + digests * sizeof(zs_digest_t));

    meeting->journey = journey;
    if (!journey) {
        return out_of_memory(call);
    }
    journey->ring.pipeline = &meeting->pipeline;
    journey->ring.hosts = call->team->hosts;
    journey->ring.pipe_bytes = verdict->pipe_bytes;
    /* The verdict is from the wire, and this host's pipes are the bound that counts. */
    if (verdict->pipe_bytes > zs_pipeline_host_chunk_bytes(&meeting->pipeline) * ZS_PIPE_DEPTH) {
        zs_team_lose(call->team, call->team->rank, "it got a malformed verdict");
        return ZS_STEP_WAITING;
    }
    zs_agreement_cleanup(call);
    journey->gathers_digests = digests > 0;
    /* Digests lie on the host, and take the same chunks. */
    meeting->may_stay &= !journey->gathers_digests;
    meeting->phase = ZS_MEETING_AWAITS_DEVICES;
    return set_out(call);
}

/* Rank 0 tells, and all try once more, so that no rank's error ends the job before it has. */
static zs_step_t fail(zs_call_t *call, const zs_summary_t *verdict)
{
    bool is_told = call->mismatch_is_told;

    call->meeting->status = verdict->status;
    if (!is_told) {
        zs_summary_tell(call, verdict, call->meeting->agreement.data);
    }
    zs_agreement_cleanup(call);
    if (is_told) {
        return call->is_closing ? zs_closing_end(call, call->meeting->status)
                                : zs_meeting_end(call);
    }
    call->mismatch_is_told = true;
    zs_vote_again(call);
    return ZS_STEP_HANDED_ON;
}

static zs_step_t obey(zs_call_t *call, const zs_summary_t *verdict)
{
    const zs_task_t *task = &call->task;
    zs_pipeline_t *pipeline = &call->meeting->pipeline;

    if (verdict->flags & ZS_SUMMARY_REFUSED) {
        zs_refusal_t refusal = verdict->refusal;
        zs_agreement_cleanup(call);
        zs_vote_retry(call, &refusal);
        return ZS_STEP_HANDED_ON;
    }
    zs_meeting_note_movement(call);
    if (verdict->status != ZS_OK) {
        return fail(call, verdict);
    }
    if (call->is_closing) {
        zs_agreement_cleanup(call);
        return zs_closing_end(call, ZS_OK);
    }
    call->meeting->closes = verdict->flags & ZS_SUMMARY_CLOSING;
    pipeline->bytes = task->collective == ZS_BCAST ? verdict->root_bytes : task->bytes;
    bool is_small = zs_doubling_applies(task, call->team->hosts, pipeline->bytes);
    if (call->repeat && verdict->flags & ZS_SUMMARY_SAME_OUTPUT &&
        zs_digest_equal(verdict->inputs, verdict->output)) {
        zs_repeat_note_unchanged(call);
        zs_agreement_cleanup(call);
        return zs_meeting_end(call);
    }
    if (!is_small && verdict->pipe_bytes == 0) {
        zs_agreement_cleanup(call);
        zs_turn_request(call);
        return ZS_STEP_HANDED_ON;
    }
    if (task->collective == ZS_BCAST && task->rank == task->root && !task->extension &&
        verdict->largest_bytes > task->bytes) {
        zs_count(call->team->engine, ZS_COUNT_SHORT_BCASTS, 1);
    }
    return is_small ? deliver(call) : prepare_journey(call, verdict);
}

static zs_step_t agree(zs_call_t *call)
{
    zs_agreement_state_t state = zs_agreement_step(call);

    if (state == ZS_AGREEMENT_REACHED) {
        return obey(call, call->meeting->agreement.verdict);
    }
    if (state == ZS_AGREEMENT_PARKED) {
        return ZS_STEP_HANDED_ON;
    }
    return state == ZS_AGREEMENT_MOVED ? ZS_STEP_MOVED : ZS_STEP_WAITING;
}

static zs_step_t begin(zs_call_t *call)
{
    zs_meeting_t *meeting = call->meeting;

    meeting->phase = ZS_MEETING_AGREES;
    zs_meeting_open_inputs(call);
    if (meeting->status != ZS_OK) {
        return out_of_memory(call);
    }
    zs_meeting_open_pipes(call);
    return agree(call);
}

zs_step_t zs_across_step(zs_call_t *call)
{
    zs_team_t *team = call->team;

    if (call->meeting->phase == ZS_MEETING_NEW) {
        call->meeting->agreement = (zs_agreement_t){0};
    }
    /* From a loss on, no step may run: the one that found it has left its work half done. */
    if (team->loss.is_claimed) {
        zs_team_heed_loss(team);
        return zs_team_is_ready(team) ? ZS_STEP_WAITING : abandon(call);
    }
    switch (call->meeting->phase) {
    case ZS_MEETING_NEW:
        return begin(call);
    case ZS_MEETING_AGREES:
        return agree(call);
    case ZS_MEETING_AWAITS_DEVICES:
        return set_out(call);
    case ZS_MEETING_STREAMS:
        return go_round(call);
    default:
        return zs_meeting_await_readers(call);
    }
}
