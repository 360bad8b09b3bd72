#include "engine/core/post/devices.h"

#include <math.h>

#include "engine/core/engine.h"
#include "engine/core/post/steps.h"
#include "engine/device/ahead.h"
#include "engine/device/monitor.h"
#include "engine/device/queues.h"
#include "engine/guard/repeat.h"
#include "engine/run/bucket.h"

static const double PATIENCE_OF_REPEAT = 1;

/* Open MPI's progress could post MPI_Comm_idup's calls ahead of a request, on some ranks. */
static void await_queues(const zs_call_t *call, double seconds)
{
    zs_engine_t *engine = call->team->engine;
    double deadline = engine->runtime.clock(false) + seconds;

    while (!zs_call_queues_are_due(call) && engine->runtime.clock(false) < deadline) {
        if (call->form == ZS_BLOCKING) {
            engine->runtime.progress();
        } else {
            zs_engine_progress(engine);
        }
    }
}

/* Without a bucket the host adds up a device's bytes, so the post must wait for its stream. */
void zs_post_prepare_copy(zs_call_t *call)
{
    if (call->device.is_used && call->task.input.queue && zs_call_wants_bucket(call) &&
        (call->place.action == ZS_ACTION_COPY || call->place.action == ZS_ACTION_PART)) {
        zs_call_take_bucket(call);
        if (call->source == ZS_FROM_CHECKED_BUFFER) {
            await_queues(call, INFINITY);
        }
    }
}

static bool is_repeat(const zs_call_t *call)
{
    zs_lock(&call->team->lock);
    bool is_so = zs_repeat_find(call) != NULL;
    zs_unlock(&call->team->lock);
    return is_so;
}

void zs_post_open_queues(zs_call_t *call, zs_marks_t *marks, bool may_go_ahead)
{
    bool is_ordered = zs_stream_of_thread() != ZS_NO_STREAM || (marks && marks->queue);

    if (call->team->detached > 0) {
        zs_monitor_find_late_faults(call->team);
    }
    zs_call_open_queues(call, marks ? marks : &(zs_marks_t){0});
    if (!call->device.is_used) {
        return;
    }
    /* Its digests come before the program can reuse the first's output, unless that might hang. */
    if (may_go_ahead && is_ordered && zs_post_can_be_repeated(call) && is_repeat(call)) {
        await_queues(call, PATIENCE_OF_REPEAT);
    } else if (may_go_ahead) {
        zs_ahead_prepare(call, zs_engine_progress);
    }
    if (!zs_call_may_be_posted(call, is_ordered)) {
        await_queues(call, INFINITY);
    }
}
