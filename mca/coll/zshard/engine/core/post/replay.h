/*
 * A call that the small path has served keeps its plan: all that depends only on its
 * arguments. Its next start replays that. Other ranks cannot tell.
 *
 * The plan goes whenever a start takes another way, so all else in the call is as the small path
 * leaves it. Threads would need locks and the guard, beside which a replay saves little, and fault
 * tolerance a question to the runtime. So a process with either replays nothing.
 */
#ifndef ZS_ENGINE_CORE_POST_REPLAY_H
#define ZS_ENGINE_CORE_POST_REPLAY_H

#include "engine/core/post/small.h"
#include "engine/core/post/submit.h"

/* Needs the team's lock. */
static inline void zs_replay_keep_plan(zs_call_t *call, zs_plan_t chosen, zs_signature_t signature)
{
    const zs_task_t *task = &call->task;
    const zs_reduction_t *reduction = &task->reduction;
    zs_team_t *team = call->team;
    zs_control_t *control = zs_own_control(team);
    zs_kept_plan_t *plan = &call->plan;

    if (zs_has_threads() || team->engine->runtime.is_revoked || zs_task_exchanges(task) ||
        zs_task_only_sends(task) || task->extension || !zs_buffer_is_plain(task->input) ||
        !zs_buffer_is_plain(task->output)) {
        return;
    }
    call->has_plan = true;
    plan->signature = signature;
    plan->algorithm = chosen.algorithm;
    plan->is_eager = chosen.protocol == ZS_EAGER;
    plan->input_bytes = zs_call_input_bytes(call);
    plan->payloads = (size_t)(zs_control_payload(control, 0, signature.bytes) - (char *)control);
    plan->stride = (size_t)(zs_control_payload(control, 1, signature.bytes) -
                            zs_control_payload(control, 0, signature.bytes));
    plan->is_from_root = zs_task_is_from_root(task);
    plan->shifts_in_place = zs_task_scatters(task);
    plan->is_plain_reduction =
        reduction->kernel && reduction->op != ZS_OP_AVG && !zs_task_scans(task);
    plan->start = plan->is_plain_reduction ? zs_task_output_start(task) : 0;
    if (plan->is_plain_reduction) {
        plan->trap = zs_trap_for(reduction, team->inputs, task->ranks,
                                 zs_task_output_bytes(task) / reduction->element_bytes,
                                 (zs_sources_t){.offset = plan->start});
    }
}

static inline bool zs_replay_applies(const zs_call_t *call)
{
    return call->has_plan && !zs_has_threads() && call->team->engine->guard.count == 0 &&
           zs_small_is_open(call);
}

/* Leaves the rank's input, which lies at `payload` in its control block, in `team->inputs`. */
static inline bool zs_replay_await(const zs_call_t *call, int rank, size_t payload, int *spins)
{
    const zs_team_t *team = call->team;
    const zs_header_t *header = zs_small_await_header(team, rank, spins);

    team->inputs[rank] = (const char *)team->members[rank].control + payload;
    return header && header->id == call->id &&
           zs_signatures_identical(&header->signature, &call->plan.signature);
}

static inline bool zs_replay_await_all(const zs_call_t *call, size_t payload, int *spins)
{
    zs_team_t *team = call->team;
    const zs_task_t *task = &call->task;

    team->inputs[task->rank] = task->in_place && call->plan.shifts_in_place
                                   ? (const char *)zs_own_control(team) + payload
                                   : zs_buffer_at(task->input, call->plan.start);
    for (int rank = zs_next_rank(task->rank, task->ranks); rank != task->rank;
         rank = zs_next_rank(rank, task->ranks)) {
        if (!zs_replay_await(call, rank, payload, spins)) {
            return false;
        }
    }
    return zs_small_audit_all(team);
}

/* False to hand over. */
static inline bool zs_replay_finish(zs_call_t *call, size_t payload)
{
    zs_team_t *team = call->team;
    const zs_task_t *task = &call->task;
    zs_kept_plan_t *plan = &call->plan;
    bool leaves_early = plan->is_from_root && team->out_of_order == 0;
    int spins = zs_small_spins(call, false);

    if (leaves_early) {
        zs_small_audit_oldest(team);
    }
    if (leaves_early
            ? task->rank != task->root && !zs_replay_await(call, task->root, payload, &spins)
            : !zs_replay_await_all(call, payload + plan->start, &spins)) {
        return false;
    }
    if (plan->is_plain_reduction) {
        task->reduction.kernel(zs_buffer_at(task->output, 0), team->inputs, task->ranks,
                               plan->trap.count, false, &plan->trap);
    } else {
        plan->algorithm->at_once(task, team->inputs, task->bytes);
    }
    zs_small_mark_served(team, leaves_early);
    return true;
}

/* The ordinary paths go on, for which the call lacks only its label. */
static inline bool zs_replay_give_up(zs_call_t *call, bool has_result)
{
    call->has_plan = false;
    zs_nonfinite_take_label(call);
    zs_lock(&call->team->lock);
    if (has_result) {
        return zs_small_end(call);
    }
    zs_submit_published(call);
    return false;
}

/* The next call is likely as long. A longer copy is faster if it need not fetch the lines it fills.
 */
static inline void zs_replay_prefetch_body(const zs_team_t *team, size_t bytes)
{
    enum { MOST_BYTES = 1024 };

    if (bytes > ZS_HEADER_PAYLOAD && bytes <= MOST_BYTES) {
        const char *body = zs_control_payload(zs_own_control(team), team->published, bytes);

        for (size_t at = 0; at < bytes; at += ZS_CACHE_LINE) {
            zs_prefetch_to_write(body + at);
        }
    }
}

/* The call has its id. Returns whether it is over. */
static inline bool zs_replay(zs_call_t *call)
{
    zs_team_t *team = call->team;
    const zs_kept_plan_t *plan = &call->plan;
    size_t payload = plan->payloads + team->published % ZS_SLOTS * plan->stride;

    zs_add_among(false, &team->engine->counters[ZS_COUNT_REPLAYED_CALLS], 1);
    if (plan->is_eager) {
        return zs_small_replay_eager(call);
    }
    zs_copy((char *)zs_own_control(team) + payload, zs_buffer_at(call->task.input, 0),
            plan->input_bytes, NULL);
    zs_call_seal(call, plan->signature);
    zs_replay_prefetch_body(team, plan->signature.bytes);
    zs_small_record(call, &plan->signature, false);

    bool has_result = zs_replay_finish(call, payload);

    if (__builtin_expect(!has_result || zs_nonfinite_concerns(call), 0)) {
        return zs_replay_give_up(call, has_result);
    }
    zs_waits_end_small(call);
    zs_small_leave(team->engine, zs_post_ends(team));
    return true;
}

#endif
