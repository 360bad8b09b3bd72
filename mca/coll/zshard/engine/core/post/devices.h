/* What a post does for buffers that may be on a device. Hold no lock. */
#ifndef ZS_ENGINE_CORE_POST_DEVICES_H
#define ZS_ENGINE_CORE_POST_DEVICES_H

#include "engine/device/streams.h"

void zs_post_open_queues(zs_call_t *call, zs_marks_t *marks, bool may_go_ahead);
/* Before the poster does the guard's action for its own call. */
void zs_post_prepare_copy(zs_call_t *call);

static inline void zs_post_find_devices(zs_call_t *call, zs_marks_t *marks, bool may_go_ahead)
{
    call->device.is_used = false;
    if (call->team->engine->settings.device_memory) {
        zs_post_open_queues(call, marks, may_go_ahead);
    }
}

#endif
