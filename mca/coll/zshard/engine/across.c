/*
 * Runs a call of a team of many hosts, once this host's headers have met. Every choice here rests
 * on the outcome alone, so all ranks make the same: try again, fail, take the outcome's data, go
 * round the ring now, or wait for a turn.
 */
#include <stdlib.h>

#include "algorithms/doubling.h"
#include "algorithms/ring.h"
#include "engine/meeting.h"
#include "engine/network.h"
#include "engine/on_device.h"
#include "engine/repeat.h"

typedef struct zs_schedule {
    zs_ring_t ring;
    int next, previous;   /* ranks */
    bool gathers_digests; /* in this phase */
    bool has_travelled;   /* every phase is done here */
    zs_digest_t own_digest;
    zs_digest_t digests[]; /* if any rank repeats */
} schedule_t;

static zs_step_t out_of_memory(zs_call_t *call)
{
    zs_team_lose(call->team, call->team->rank, "out of memory");
    return ZS_STEP_WAITING;
}

static void end_schedule(zs_match_t *match)
{
    if (match->schedule) {
        zs_ring_cleanup(&match->schedule->ring);
        free(match->schedule);
        match->schedule = NULL;
    }
}

static zs_step_t abandon(zs_call_t *call)
{
    zs_agreement_cleanup(call);
    end_schedule(call->match);
    return zs_match_abandon(call);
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
    const char *data = call->match->agreement.data;

    if (call->task.collective != ZS_ALLGATHER) {
        zs_doubling_deliver(&call->task, data, call->match->pipeline.bytes);
    } else if (deliver_gather(call, data) == ZS_STEP_WAITING) {
        return ZS_STEP_WAITING;
    }
    zs_agreement_cleanup(call);
    return zs_match_end(call);
}

static bool link_lane(zs_call_t *call, schedule_t *schedule)
{
    zs_team_t *team = call->team;
    zs_lane_t *lane = &schedule->ring.lane;

    schedule->next = zs_hosts_rank(team->hosts, zs_hosts_around(team->hosts, 1), team->local_rank);
    schedule->previous = zs_hosts_rank(team->hosts, zs_hosts_around(team->hosts, -1), team->local_rank);
    lane->next = zs_team_link(team, schedule->next);
    lane->previous = zs_team_link(team, schedule->previous);
    lane->data_to_next = zs_tag(team, call->id, ZS_TAG_RING, team->rank);
    lane->data_from_previous = zs_tag(team, call->id, ZS_TAG_RING, schedule->previous);
    return lane->next && lane->previous;
}

/* Returns whether every phase is done here. */
static bool travel(zs_call_t *call, bool *moved)
{
    schedule_t *schedule = call->match->schedule;

    for (;;) {
        zs_pipeline_state_t state = zs_pipeline_step(schedule->ring.pipeline);
        *moved |= state != ZS_PIPELINE_WAITING;
        if (state != ZS_PIPELINE_DONE) {
            return false;
        }
        for (int rank = 0; schedule->gathers_digests && call->repeat && rank < call->task.ranks;
             rank++) {
            zs_repeat_note(call, rank, schedule->digests[rank]);
        }
        schedule->gathers_digests = false;
        if (!zs_ring_begin_next_phase(&schedule->ring)) {
            return true;
        }
    }
}

static zs_step_t go_round(zs_call_t *call)
{
    zs_match_t *match = call->match;
    schedule_t *schedule = match->schedule;
    const zs_lane_t *lane = &schedule->ring.lane;
    bool moved = false;

    schedule->has_travelled = schedule->has_travelled || travel(call, &moved);
    if (moved) {
        zs_match_note_movement(call);
    }
    if (schedule->has_travelled && zs_ring_finish(&schedule->ring)) {
        end_schedule(match);
        return zs_match_leave_pipes(call);
    }
    if (lane->has_failed) {
        bool is_next = zs_link_failure(lane->next);
        zs_team_lose_link(call->team, is_next ? schedule->next : schedule->previous,
                          is_next ? lane->next : lane->previous);
    }
    return moved ? ZS_STEP_MOVED : ZS_STEP_WAITING;
}

/* Each host decides for itself whether its chunks are on its devices: the wire cannot tell. */
static zs_step_t set_out(zs_call_t *call)
{
    schedule_t *schedule = call->match->schedule;
    zs_ring_t *ring = &schedule->ring;

    if (call->uses_device && !zs_direct_settle(call, ring->pipe_bytes)) {
        return ZS_STEP_WAITING;
    }
    if (!zs_ring_plan(ring) || (call->team->local_rank < ring->lanes && !link_lane(call, schedule))) {
        return out_of_memory(call);
    }
    if (schedule->gathers_digests) {
        schedule->own_digest = zs_repeat_input_digest(call);
        zs_ring_begin_gathering(ring, &schedule->own_digest, schedule->digests, sizeof(zs_digest_t));
    } else {
        zs_ring_begin_next_phase(ring);
    }
    atomic_store_explicit(&call->awaited,
                          call->team->local_rank < ring->lanes ? schedule->previous
                                                         : zs_team_rank_at(call->team, 0),
                          memory_order_relaxed);
    call->match->phase = ZS_MATCH_STREAMS;
    return go_round(call);
}

static zs_step_t prepare_schedule(zs_call_t *call, const zs_summary_t *outcome)
{
    zs_match_t *match = call->match;
    size_t digests = outcome->flags & ZS_SUMMARY_REPEATS && call->task.collective == ZS_ALLGATHER
                         ? (size_t)call->task.ranks
                         : 0;
    schedule_t *schedule = calloc(1, sizeof *schedule + digests * sizeof(zs_digest_t));

    match->schedule = schedule;
    if (!schedule) {
        return out_of_memory(call);
    }
    schedule->ring.pipeline = &match->pipeline;
    schedule->ring.hosts = call->team->hosts;
    schedule->ring.pipe_bytes = outcome->pipe_bytes;
    /* The outcome is from the wire, and this host's pipes are the bound that counts. */
    if (outcome->pipe_bytes > zs_pipeline_host_chunk_bytes(&match->pipeline) * ZS_PIPE_DEPTH) {
        zs_team_lose(call->team, call->team->rank, "it got a malformed outcome");
        return ZS_STEP_WAITING;
    }
    zs_agreement_cleanup(call);
    schedule->gathers_digests = digests > 0;
    /* Digests lie on the host, and take the same chunks. */
    match->may_be_direct &= !schedule->gathers_digests;
    match->phase = ZS_MATCH_AWAITS_DEVICES;
    return set_out(call);
}

/* Rank 0 tells, and all try once more, so that no rank's error ends the job before it has. */
static zs_step_t fail(zs_call_t *call, const zs_summary_t *outcome)
{
    bool is_told = call->mismatch_is_told;

    call->match->status = outcome->status;
    if (!is_told) {
        zs_summary_tell(call, outcome, call->match->agreement.data);
    }
    zs_agreement_cleanup(call);
    if (is_told) {
        return call->is_closing ? zs_closing_end(call, call->match->status)
                                : zs_match_end(call);
    }
    call->mismatch_is_told = true;
    zs_vote_again(call);
    return ZS_STEP_HANDED_ON;
}

static zs_step_t obey(zs_call_t *call, const zs_summary_t *outcome)
{
    const zs_task_t *task = &call->task;
    zs_pipeline_t *pipeline = &call->match->pipeline;

    if (outcome->flags & ZS_SUMMARY_RETRY) {
        zs_retry_request_t retry_request = outcome->retry_request;
        zs_agreement_cleanup(call);
        zs_vote_retry(call, &retry_request);
        return ZS_STEP_HANDED_ON;
    }
    zs_match_note_movement(call);
    if (outcome->status != ZS_OK) {
        return fail(call, outcome);
    }
    if (call->is_closing) {
        zs_agreement_cleanup(call);
        return zs_closing_end(call, ZS_OK);
    }
    call->match->closes = outcome->flags & ZS_SUMMARY_CLOSING;
    pipeline->bytes = task->collective == ZS_BCAST ? outcome->root_bytes : task->bytes;
    bool is_small = zs_doubling_applies(task, call->team->hosts, pipeline->bytes);
    if (call->repeat && outcome->flags & ZS_SUMMARY_SAME_OUTPUT &&
        zs_digest_equal(outcome->inputs, outcome->output)) {
        zs_repeat_note_unchanged(call);
        zs_agreement_cleanup(call);
        return zs_match_end(call);
    }
    if (!is_small && outcome->pipe_bytes == 0) {
        zs_agreement_cleanup(call);
        zs_turn_request(call);
        return ZS_STEP_HANDED_ON;
    }
    if (task->collective == ZS_BCAST && task->rank == task->root && !task->extension &&
        outcome->largest_bytes > task->bytes) {
        zs_count(call->team->engine, ZS_COUNT_SHORT_BCASTS, 1);
    }
    return is_small ? deliver(call) : prepare_schedule(call, outcome);
}

static zs_step_t agree(zs_call_t *call)
{
    zs_agreement_state_t state = zs_agreement_step(call);

    if (state == ZS_AGREEMENT_REACHED) {
        return obey(call, call->match->agreement.outcome);
    }
    if (state == ZS_AGREEMENT_PARKED) {
        return ZS_STEP_HANDED_ON;
    }
    return state == ZS_AGREEMENT_MOVED ? ZS_STEP_MOVED : ZS_STEP_WAITING;
}

static zs_step_t begin(zs_call_t *call)
{
    zs_match_t *match = call->match;

    match->phase = ZS_MATCH_AGREES;
    zs_match_open_inputs(call);
    if (match->status != ZS_OK) {
        return out_of_memory(call);
    }
    zs_match_open_pipes(call);
    return agree(call);
}

zs_step_t zs_across_step(zs_call_t *call)
{
    zs_team_t *team = call->team;

    if (call->match->phase == ZS_MATCH_NEW) {
        call->match->agreement = (zs_agreement_t){0};
    }
    /* From a loss on, no step may run: the one that found it has left its work half done. */
    if (team->loss.is_claimed) {
        zs_team_heed_loss(team);
        return zs_team_is_ready(team) ? ZS_STEP_WAITING : abandon(call);
    }
    switch (call->match->phase) {
    case ZS_MATCH_NEW:
        return begin(call);
    case ZS_MATCH_AGREES:
        return agree(call);
    case ZS_MATCH_AWAITS_DEVICES:
        return set_out(call);
    case ZS_MATCH_STREAMS:
        return go_round(call);
    default:
        return zs_match_await_readers(call);
    }
}
