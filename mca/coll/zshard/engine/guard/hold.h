/*
 * A hold is the program's own place in the guard. There it is a call that writes its bytes, on a
 * team that no other rank knows, so no call ever passes a granted one.
 */
#ifndef ZS_ENGINE_GUARD_HOLD_H
#define ZS_ENGINE_GUARD_HOLD_H

#include "engine/state/call.h"

typedef struct zs_hold {
    zs_call_t call;
    zs_list_t link; /* these three are under the guard's lock */
    double granted_at;
    bool was_reported;
    zs_team_t team;
} zs_hold_t;

#endif
