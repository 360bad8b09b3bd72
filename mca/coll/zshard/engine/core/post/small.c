#include "engine/core/post/small.h"

#include "engine/core/post/replay.h"
#include "engine/core/post/submit.h"
#include "engine/core/work.h"

/* Returns whether the call is over all the same. */
static bool delay(zs_call_t *call)
{
    call->is_stand_in = false;
    atomic_init(&call->principal, NULL);
    zs_call_move(call, ZS_CALL_POSTING);
    zs_call_move(call, ZS_CALL_ENDED);
    if (zs_nonfinite_delay(call, true)) {
        return false;
    }
    zs_call_move(call, ZS_CALL_IDLE);
    return true;
}

bool zs_small_end(zs_call_t *call)
{
    zs_waits_end_small(call);
    call->status = ZS_OK;

    bool is_suspect = zs_nonfinite_concerns(call);

    call->has_plan &= !is_suspect;

    bool owes_progress = zs_post_leave_team(call->team);

    /* Before any progress, which would take this rank for one that has nothing to say. */
    if (is_suspect) {
        zs_nonfinite_end(call);
    }
    if (call->place.entered) {
        zs_work_t work;
        zs_work_init(&work);
        zs_call_leave_guard(call, &work);
        zs_work_do(&work);
    }
    zs_small_leave(call->team->engine, owes_progress);
    return !is_suspect || delay(call);
}

/* Its header is out. */
static inline bool finish(zs_call_t *call, zs_plan_t plan, zs_signature_t signature)
{
    zs_small_record(call, &signature, zs_has_threads());
    if (!call->has_plan) {
        zs_replay_keep_plan(call, plan, signature);
    }
    if (!zs_small_finish(call, plan.algorithm, signature, plan.protocol == ZS_EAGER)) {
        call->has_plan = false;
        zs_submit_published(call);
        return false;
    }

    return zs_small_end(call);
}

/* Without threads, nothing can be posted during the small path. */
static bool passes_guard(zs_call_t *call)
{
    return (!zs_has_threads() && call->team->engine->guard.count == 0) || zs_post_try_guard(call);
}

ZS_SMALL_PATH ZS_OUT_OF_LINE static bool start_eager(zs_call_t *call, zs_plan_t plan)
{
    bool is_brief = !zs_has_threads() || call->task.bytes <= ZS_MOST_BYTES_UNDER_LOCK;

    if (plan.protocol == ZS_EAGER && is_brief && plan.algorithm->at_once &&
        (!zs_call_has_table(call) || zs_table_fits_slot(call->task.ranks, 0)) &&
        zs_call_take_staging(call)) {
        if (passes_guard(call)) {
            return finish(call, plan, zs_call_publish_eager(call));
        }
        if (call->whole) {
            zs_block_give_back(call->whole);
            call->whole = NULL;
        }
    }
    call->has_plan = false;
    zs_submit(call);
    return false;
}

bool zs_small_replay_eager(zs_call_t *call)
{
    zs_nonfinite_take_label(call);
    return start_eager(call, (zs_plan_t){call->plan.algorithm, ZS_EAGER, 0});
}

static bool suits(const zs_call_t *call)
{
    const zs_task_t *task = &call->task;

    return !call->must_be_finite && !task->reduction.user &&
           task->sent_type == task->received_type &&
           (!zs_task_exchanges(task) || zs_task_output_bytes(task) <= ZS_MOST_BYTES_UNDER_LOCK);
}

ZS_SMALL_PATH bool zs_small_start(zs_call_t *call)
{
    if (suits(call) && zs_small_is_open(call)) {
        zs_plan_t plan = zs_call_plan(call);
        if (plan.protocol != ZS_IN_SLOT) {
            return start_eager(call, plan);
        }
        if (passes_guard(call)) {
            zs_signature_t signature = zs_call_fill_slot(call, &call->task.input);
            zs_call_seal(call, signature);
            return finish(call, plan, signature);
        }
    }
    zs_submit(call);
    return false;
}
