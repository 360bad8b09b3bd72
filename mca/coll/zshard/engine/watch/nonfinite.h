/*
 * Names the rank whose input made a result not finite.
 *
 * A rank's traps collect evidence (memory/trap.h), which the call's end adds to the machine's
 * findings (log/findings.h). Ranks pass changes in those on to their neighbours in the flood's
 * graph. Once every rank has ended the call, the one that found the first element prints it.
 *
 * A program may end the job as soon as it sees a NaN. So until the first finding is told, no
 * reduction on a machine that knows of it completes. A call that must be finite has a closing
 * round, and if it fails it waits likewise for its own finding.
 */
#ifndef ZS_ENGINE_WATCH_NONFINITE_H
#define ZS_ENGINE_WATCH_NONFINITE_H

#include "engine/log/journal.h"
#include "engine/net/endpoints.h"

/* Before the post returns, since the program may then change it. */
static inline void zs_nonfinite_take_label(zs_call_t *call)
{
    memcpy(call->tensor_label, call->team->tensor_label, ZS_NAME_BYTES);
}

/* At each start, and for a stand-in. */
static inline void zs_nonfinite_begin(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_reduction_t *reduction = &call->task.reduction;
    zs_nonfinite_t policy = team->engine->settings.nonfinite;

    call->must_be_finite = false;
    if (reduction->kernel && !zs_type_is_integer(reduction->type) &&
        policy != ZS_NONFINITE_IGNORE && call->task.bytes > 0 && team->ranks > 1) {
        reduction->evidence = &call->evidence;
        call->evidence.watch = &team->watch;
        call->evidence.is_found = false;
        call->must_be_finite = policy == ZS_NONFINITE_ERROR;
        zs_nonfinite_take_label(call);
    }
}

/* Whether a call that has ended needs the next two. */
static inline bool zs_nonfinite_concerns(const zs_call_t *call)
{
    if (!call->task.reduction.evidence) {
        return false;
    }
    const zs_findings_t *findings = ZS_CONTAINER(call->team->watch.alarm, zs_findings_t, alarm);

    return call->evidence.is_found || call->status == ZS_ERR_NONFINITE ||
           (findings->alarm && !findings->has_told_first);
}

/* Before the journal has its end. From here on, hold no lock. */
void zs_nonfinite_end(zs_call_t *call);
/* Whether its program is to be told later, by whoever gets it from zs_nonfinite_progress(). */
bool zs_nonfinite_delay(zs_call_t *call, bool may_delay);

static inline bool zs_nonfinite_needs_progress(const zs_engine_t *engine)
{
    const zs_nonfinite_state_t *state = &engine->nonfinite;
    const zs_findings_t *findings = atomic_load_explicit(&state->findings, memory_order_acquire);

    return findings && atomic_load_explicit(&findings->alarm, memory_order_relaxed) &&
           (state->is_busy || findings->version != state->seen);
}

/* Only a thread of the program may be sure that no small call is under way. */
void zs_nonfinite_progress(zs_engine_t *engine, double now, bool is_programs, zs_list_t *due);
void zs_nonfinite_hear(zs_engine_t *engine, const zs_notice_t *notice, size_t bytes);
/* As the engine ends: tells what is still this rank's to tell. */
void zs_nonfinite_close(zs_engine_t *engine);
void zs_nonfinite_latest(zs_engine_t *engine, zs_finding_t *latest);

#endif
