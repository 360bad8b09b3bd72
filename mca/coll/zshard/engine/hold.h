/*
 * engine/ runs a call's life. A hold is the program's own place in the guard. To the guard it is a
 * call that writes its bytes, on a team that no other rank knows, and so no call ever passes a
 * granted one.
 */
#ifndef ZS_ENGINE_HOLD_H
#define ZS_ENGINE_HOLD_H

#include "engine/process.h"

typedef struct zs_hold zs_hold_t;

/* Waits for its turn. The layout's origin is zero, and it is retained. NULL without memory. */
zs_hold_t *zs_hold_take(zs_engine_t *engine, zs_layout_t *ranges);
void zs_hold_release(zs_hold_t *hold);

/* The guard's only action for a hold. The call may be gone afterwards. */
void zs_hold_grant(zs_call_t *call);

void zs_holds_look(zs_engine_t *engine, double now);

/* The watchdog leaves a held call to the one in front, so a hold must explain its own stall. */
static inline void zs_holds_watch(zs_engine_t *engine, double now)
{
    if (atomic_load_explicit(&engine->has_holds, memory_order_relaxed)) {
        zs_holds_look(engine, now);
    }
}

#endif
