/*
 * engine/ runs a call's life. A buffer on a device has a queue from the call's post to its end.
 *
 * To the other ranks its input is private, even in a device bucket, and comes by slot or by pipe
 * like any other: so ranks may mix memories. Only if all agree does the data stay on the devices
 * (stay.c). A queue that fails does nothing more, its call runs on with garbage, and the closing
 * round (closing.c) tells all ranks.
 */
#ifndef ZS_ENGINE_ON_DEVICE_H
#define ZS_ENGINE_ON_DEVICE_H

#include "engine/devices.h"
#include "engine/team.h"

void zs_call_open_queues(zs_call_t *call);
zs_status_t zs_call_finish_queues(zs_call_t *call, zs_status_t status);

/* At each post. These three need no lock to be held. */
static inline void zs_call_find_devices(zs_call_t *call)
{
    call->uses_device = false;
    if (call->team->engine->settings.device_memory) {
        zs_call_open_queues(call);
    }
}

/* Waits for the call's work so far. Returns `status`, unless that has failed. */
static inline zs_status_t zs_call_await_devices(zs_call_t *call, zs_status_t status)
{
    return call->uses_device ? zs_call_finish_queues(call, status) : status;
}

/* The call uses a device, and has ended on all ranks that could read its blocks. */
void zs_call_leave_devices(zs_call_t *call);

/* Whether work on the host's side could start without waiting for the program's kernels. */
bool zs_call_queues_are_due(const zs_call_t *call);

/* Whether, for this rank's part, the data could stay on its device. */
bool zs_call_may_be_direct(const zs_call_t *call);

static inline zs_queue_t *zs_call_queue(const zs_call_t *call)
{
    return call->task.output.queue ? call->task.output.queue : call->task.input.queue;
}

#endif
