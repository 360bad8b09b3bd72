/* engine/ runs a call's life. These are the steps of its end that a small call takes by itself. */
#ifndef ZS_ENGINE_ENDING_H
#define ZS_ENGINE_ENDING_H

#include "engine/team.h"

/* Held calls that this one frees take their copies now, before the program can reuse its output. */
void zs_call_leave_guard(zs_call_t *call, zs_list_t *ended);

static inline void zs_call_tell_program(zs_call_t *call)
{
    if (call->form == ZS_BLOCKING) {
        atomic_store_explicit(&call->state, ZS_CALL_DONE, memory_order_release);
    } else {
        call->team->engine->runtime.complete(call);
    }
}

#endif
