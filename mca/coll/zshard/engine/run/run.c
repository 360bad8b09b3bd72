/*
 * Every choice here rests on what all ranks have: on one host their headers, and across hosts the
 * outcome of their agreement. So all make the same.
 */
#include "engine/run/run.h"

#include "engine/device/latch.h"
#include "engine/device/queues.h"
#include "engine/guard/repeat.h"
#include "engine/log/message.h"
#include "engine/match/match.h"
#include "engine/match/outcome.h"
#include "engine/net/loss.h"
#include "engine/run/blocks.h"
#include "engine/run/digests.h"
#include "engine/run/follow.h"
#include "engine/run/movement.h"
#include "engine/run/queued.h"
#include "engine/run/votes.h"

static zs_status_t judge_alone(const zs_call_t *call, zs_status_t fault)
{
    zs_signature_t signature =
        fault == ZS_ERR_PAIR ? zs_call_odd_pair(call) : zs_signature_of(&call->task, fault);

    return zs_signatures_judge(call->team, call->id, &(const zs_signature_t *){&signature});
}

zs_status_t zs_run_alone(zs_call_t *call)
{
    const zs_task_t *task = &call->task;
    zs_status_t status = ZS_OK;

    if (call->fault != ZS_OK) {
        status = judge_alone(call, call->fault);
    } else if (zs_task_exchanges(task) && task->sent.largest != task->received.largest) {
        call->odd_sender = 0;
        call->odd_bytes = task->sent.largest;
        status = judge_alone(call, ZS_ERR_PAIR);
    } else if (!task->in_place && zs_task_output_bytes(task) > 0) {
        zs_buffer_t input = call->whole ? zs_buffer_of(call->whole->data) : zs_call_input(call);
        if (input.queue && input.queue == task->output.queue && !input.layout &&
            input.queue->memory->has_kernels(input.queue)) {
            call->device.was_direct = input.queue->is_direct = true;
        }
        zs_buffer_copy(zs_task_gathers(task) ? zs_task_gathered(task, 0) : task->output, input,
                       zs_task_output_bytes(task), NULL);
    }
    status = zs_call_await_devices(call, status);
    if (status == ZS_OK && zs_call_was_refilled(call)) {
        status = judge_alone(call, ZS_ERR_REFILL);
    }
    if (call->whole) {
        zs_block_give_back(call->whole);
    }
    return status;
}

static size_t true_bytes(const zs_task_t *task, const zs_signature_t *const *signatures)
{
    return zs_task_traits(task)->root_size_wins ? signatures[task->root]->bytes : task->bytes;
}

zs_status_t zs_run_from_slots(zs_call_t *call)
{
    if (call->status != ZS_OK) {
        return call->status;
    }
    size_t bytes = true_bytes(&call->task, call->team->signatures);
    zs_call_plan(call).algorithm->at_once(&call->task, call->team->inputs, bytes);
    return zs_call_settle(call, bytes);
}

static zs_result_t run_at_once(zs_call_t *call)
{
    zs_exec_t *exec = &call->match->exec;

    if (call->match->status == ZS_OK) {
        if (call->task.repeat) {
            zs_repeat_compare(call);
        }
        memcpy(exec->pieces, exec->wholes, (size_t)call->task.ranks * sizeof(void *));
        exec->pieces[call->task.rank] = exec->own_input;
        for (int rank = 0; zs_task_exchanges(&call->task) && rank < call->task.ranks; rank++) {
            exec->pieces[rank] = (const char *)exec->pieces[rank] + exec->block_starts[rank];
        }
        exec->algorithm->at_once(&call->task, exec->pieces, exec->bytes);
    }
    return zs_movement_end(call);
}

static zs_result_t follow_root(zs_call_t *call)
{
    zs_match_t *match = call->match;
    const zs_task_t *task = &call->task;
    size_t bytes = zs_min(match->exec.bytes, zs_task_output_bytes(task));
    bool moved = zs_follow(task, match->exec.wholes[task->root], bytes, &match->taken);

    if (match->taken == bytes) {
        return zs_movement_end(call);
    }
    atomic_store_explicit(&call->awaited, task->root, memory_order_relaxed);
    if (!moved) {
        return ZS_RUN_WAITING;
    }
    zs_team_note_movement(call->team);
    /* The next step may be another thread's, whose fence would not cover these stores. */
    zs_call_fence(call);
    return ZS_RUN_MOVED;
}

static zs_result_t await_digests(zs_call_t *call)
{
    if (call->task.repeat && call->match->status == ZS_OK && !zs_repeat_compare(call)) {
        atomic_store_explicit(&call->awaited, call->task.repeat->compared, memory_order_relaxed);
        return ZS_RUN_WAITING;
    }
    return zs_movement_start(call);
}

/* Then ranks may have left already. */
static bool has_open_root(const zs_call_t *call)
{
    return zs_task_is_from_root(&call->task) &&
           zs_offer_is_open(call->match->signatures[call->task.root]->offer);
}

static bool needs_closing(const zs_call_t *call)
{
    const zs_signature_t *const *signatures = call->match->signatures;
    unsigned any = 0;

    if (has_open_root(call)) {
        return false;
    }
    for (int rank = 0; rank < call->task.ranks; rank++) {
        any |= signatures[rank]->offer;
    }
    return any & ZS_OFFER_CLOSING;
}

static zs_result_t close_on_host(zs_call_t *call)
{
    const zs_signature_t *const *signatures = call->match->signatures;

    for (int rank = 0; rank < call->team->ranks; rank++) {
        if (signatures[rank]->fault != ZS_OK) {
            call->status = zs_signatures_judge(call->team, call->id | call->attempt, signatures);
            break;
        }
    }
    return ZS_RUN_DONE;
}

/* Each receiver finds who sends it another size, and the closing round tells all ranks. */
static zs_result_t fail_for_sizes(zs_call_t *call)
{
    call->match->status = zs_blocks_find_odd(call);
    call->match->closes = true;
    return zs_movement_end(call);
}

static void check_usage_on_host(const zs_call_t *call)
{
    zs_usage_t usage = {0};

    for (int rank = 0; rank < call->task.ranks; rank++) {
        if (call->match->peers[rank].arrived) {
            zs_usage_add(&usage, &call->task, rank, call->match->signatures[rank]);
        }
    }
    zs_usage_check(call, &usage);
}

static zs_result_t heed_votes_on_host(zs_call_t *call)
{
    if (!call->is_retried) {
        check_usage_on_host(call);
    }
    return zs_votes_count_on_host(call, true_bytes(&call->task, call->match->signatures));
}

static zs_result_t begin_on_host(zs_call_t *call)
{
    zs_match_t *match = call->match;
    const zs_task_t *task = &call->task;
    zs_exec_t *exec = &match->exec;
    zs_status_t outcome =
        match->arrived == task->ranks
            ? zs_signatures_judge(call->team, call->id | call->attempt, match->signatures)
            : ZS_OK;
    unsigned common = zs_movement_open_inputs(call);

    if (outcome != ZS_OK) {
        match->status = outcome;
        return zs_movement_end(call);
    }
    zs_team_note_movement(call->team);
    if (!has_open_root(call) && zs_votes_are_cast(call)) {
        return heed_votes_on_host(call);
    }
    if (zs_task_exchanges(task) && !zs_signatures_balance(call->team, match->signatures)) {
        return fail_for_sizes(call);
    }
    check_usage_on_host(call);
    match->closes = needs_closing(call);
    exec->algorithm = zs_call_plan(call).algorithm;
    exec->bytes = true_bytes(task, match->signatures);
    if (call->task.repeat && zs_repeat_changes_nothing(call)) {
        return zs_movement_end(call);
    }
    if (common & ZS_OFFER_WHOLE && zs_task_is_from_root(task) && match->status == ZS_OK &&
        match->signatures[task->root]->offer & ZS_OFFER_WHOLE) {
        match->phase = ZS_MATCH_FOLLOWS;
        match->taken = 0;
        return follow_root(call);
    }
    if (common & ZS_OFFER_WHOLE && exec->algorithm->at_once) {
        return run_at_once(call);
    }
    if (!(common & ZS_OFFER_PIPE)) {
        return ZS_RUN_PARKED;
    }
    zs_movement_open_pipes(call);
    zs_repeat_offer_digest(call);
    match->phase = ZS_MATCH_AWAITS_DIGESTS;
    return await_digests(call);
}

/* Rank 0 tells, and all try once more, so that no rank's error ends the job before it has. */
static zs_result_t fail_across(zs_call_t *call, const zs_summary_t *outcome)
{
    if (!call->mismatch_is_told && outcome->status != ZS_ERR_NONFINITE) {
        zs_summary_tell(call->team, call->id, outcome, call->match->outcome.data);
        call->mismatch_is_told = true;
        return ZS_RUN_AGAIN;
    }
    call->status = call->match->status = outcome->status;
    return call->says == ZS_SAYS_CLOSING ? ZS_RUN_DONE : zs_movement_end(call);
}

static zs_result_t start_across(zs_call_t *call, const zs_summary_t *outcome)
{
    zs_match_t *match = call->match;

    if (call->team->local_rank > 0) {
        zs_movement_open_pipes(call);
    }
    /* The outcome is from the wire, and this host's pipes are the bound that counts. */
    if (outcome->chunk_bytes > match->exec.chunk_bytes) {
        zs_team_lose(call->team, call->team->rank, "it got a malformed outcome");
        return ZS_RUN_WAITING;
    }
    match->exec.chunk_bytes = outcome->chunk_bytes;
    match->exec.own_digest = NULL;
    if (outcome->flags & ZS_SUMMARY_REPEATS && zs_task_gathers(&call->task)) {
        match->own_digest = zs_repeat_input_digest(call);
        match->exec.own_digest = &match->own_digest;
        /* Digests lie on the host, and take the same chunks. */
        match->may_be_direct = false;
    }
    return zs_movement_start(call);
}

static zs_result_t lack_memory(zs_call_t *call)
{
    zs_team_lose(call->team, call->team->rank, "out of memory");
    return ZS_RUN_WAITING;
}

static size_t true_bytes_across(const zs_task_t *task, const zs_summary_t *outcome)
{
    return zs_task_traits(task)->root_size_wins ? outcome->root_bytes : task->bytes;
}

/* Our own path names a mismatch. */
static zs_result_t heed_votes_across(zs_call_t *call, const zs_summary_t *outcome)
{
    bool counts = outcome->flags & ZS_SUMMARY_VOTES && outcome->status == ZS_OK &&
                  (!zs_task_exchanges(&call->task) || outcome->signature.sizes == 0);

    if (counts && !call->is_retried) {
        zs_usage_check(call, &outcome->usage);
    }
    return zs_votes_count(call, counts ? &outcome->tally : NULL,
                          true_bytes_across(&call->task, outcome));
}

static zs_result_t obey(zs_call_t *call, const zs_summary_t *outcome)
{
    const zs_task_t *task = &call->task;
    zs_exec_t *exec = &call->match->exec;

    if (outcome->flags & ZS_SUMMARY_HELD) {
        call->match->retry_request = outcome->retry_request;
        return ZS_RUN_RETRY;
    }
    zs_team_note_movement(call->team);
    if (outcome->flags & ZS_SUMMARY_RETRY) {
        return heed_votes_across(call, outcome);
    }
    if (outcome->status != ZS_OK) {
        return fail_across(call, outcome);
    }
    if (call->says == ZS_SAYS_CLOSING) {
        return ZS_RUN_DONE;
    }
    zs_usage_t usage = outcome->usage;

    if (zs_task_exchanges(task)) {
        if (!zs_blocks_keep_routed(call, call->match->outcome.data, outcome->data_bytes)) {
            return lack_memory(call);
        }
        if (outcome->signature.sizes != 0) {
            return fail_for_sizes(call);
        }
        zs_blocks_find_senders(call, &usage);
    }
    zs_usage_check(call, &usage);
    call->match->closes = outcome->flags & ZS_SUMMARY_CLOSING;
    exec->bytes = true_bytes_across(task, outcome);
    exec->algorithm =
        zs_plan(task, &call->team->terms, (zs_offers_t){.bytes = exec->bytes}).algorithm;
    if (call->task.repeat && outcome->flags & ZS_SUMMARY_SAME_OUTPUT &&
        zs_digest_equal(outcome->inputs, outcome->output)) {
        zs_repeat_note_unchanged(call);
        return zs_movement_end(call);
    }
    if (exec->algorithm->init && outcome->chunk_bytes == 0) {
        return ZS_RUN_PARKED;
    }
    if (zs_task_is_from_root(task) && task->rank == task->root && !task->extension &&
        outcome->largest_bytes > task->bytes) {
        zs_count(call->team->engine, ZS_COUNT_SHORT_BCASTS, 1);
    }
    if (exec->algorithm->init) {
        return start_across(call, outcome);
    }
    exec->collected = call->match->outcome.data;
    return exec->algorithm->step(exec) == ZS_DONE ? zs_movement_end(call) : lack_memory(call);
}

static zs_result_t agree(zs_call_t *call)
{
    zs_step_t step = zs_outcome_step(call);

    if (step != ZS_DONE) {
        return step == ZS_MOVED ? ZS_RUN_MOVED : ZS_RUN_WAITING;
    }
    /* The guard still holds the call, which keeps the root's data until it may write. */
    if (call->match->outcome.is_final && call->says == ZS_SAYS_RETRY) {
        return ZS_RUN_RETRY;
    }
    /* Its vote came too late for such a root, whose data it takes once its stream is there. */
    if (call->match->outcome.is_final && call->device.nccl.is_offered &&
        !zs_call_queues_are_due(call)) {
        return ZS_RUN_WAITING;
    }
    zs_result_t result = obey(call, call->match->outcome.summary);
    zs_outcome_cleanup(call);
    return result;
}

static zs_result_t begin_across(zs_call_t *call)
{
    call->match->phase = ZS_MATCH_AGREES;
    zs_movement_open_inputs(call);
    if (call->match->status != ZS_OK) {
        return lack_memory(call);
    }
    /* Any other rank could still be looking when a pipe's owner has the outcome, and reuses it. */
    if (call->team->local_rank == 0) {
        zs_movement_open_pipes(call);
    }
    return agree(call);
}

/* Staging waits for its own copies, and must not hold up all progress behind a kernel. */
bool zs_run_awaits_program(const zs_call_t *call)
{
    const zs_match_t *match = call->match;
    unsigned any = 0;
    bool is_on_devices = true;

    if (!call->device.is_used || call->says == ZS_SAYS_RETRY) {
        return false;
    }
    for (int member = 0; member < call->team->local_size; member++) {
        unsigned offer = match->peers[member].arrived ? match->signatures[member]->offer : 0;

        is_on_devices &= (offer & (ZS_OFFER_DEVICE_DIRECT | ZS_OFFER_NCCL)) != 0;
        any |= offer;
    }
    /* A digest is taken while the host waits. */
    return (!is_on_devices || any & ZS_OFFER_DIGESTS) && !zs_call_queues_are_due(call);
}

/* From a loss on, no step may run: the one that found it has left its work half done. */
static zs_result_t abandon(zs_call_t *call)
{
    zs_team_heed_loss(call->team);
    if (zs_team_is_ready(call->team) || (call->device.is_used && !zs_latch_shut(call))) {
        return ZS_RUN_WAITING;
    }
    zs_outcome_cleanup(call);
    zs_movement_stop(call);
    return ZS_RUN_LOST;
}

zs_result_t zs_run_step(zs_call_t *call)
{
    if (call->team->loss.is_claimed) {
        return abandon(call);
    }
    switch (call->match->phase) {
    case ZS_MATCH_NEW:
        if (call->team->terms.hosts) {
            return begin_across(call);
        }
        return call->says == ZS_SAYS_CLOSING ? close_on_host(call) : begin_on_host(call);
    case ZS_MATCH_AGREES:
        return agree(call);
    case ZS_MATCH_AWAITS_DIGESTS:
        return await_digests(call);
    case ZS_MATCH_AWAITS_DEVICES:
        return zs_movement_start(call);
    case ZS_MATCH_AWAITS_VOTE:
        return zs_votes_step(call);
    case ZS_MATCH_QUEUED:
        return zs_queued_step(call);
    case ZS_MATCH_FOLLOWS:
        return follow_root(call);
    case ZS_MATCH_MOVES:
        return zs_movement_step(call);
    default:
        return zs_movement_await_readers(call);
    }
}
