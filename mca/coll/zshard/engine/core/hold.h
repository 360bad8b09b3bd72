/* Takes and releases the program's holds. */
#ifndef ZS_ENGINE_CORE_HOLD_H
#define ZS_ENGINE_CORE_HOLD_H

#include "engine/guard/hold.h"

/* Waits for its turn. The layout's origin is zero, and it is retained. NULL without memory. */
zs_hold_t *zs_hold_take(zs_engine_t *engine, zs_layout_t *ranges);
void zs_hold_release(zs_hold_t *hold);

#endif
