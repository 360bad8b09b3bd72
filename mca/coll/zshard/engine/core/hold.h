/* Takes and releases the program's holds. */
#ifndef ZS_ENGINE_CORE_HOLD_H
#define ZS_ENGINE_CORE_HOLD_H

#include "engine/guard/hold.h"

/* Waits for its turn. The layout's origin is zero, and it is retained. NULL without memory. */
zs_hold_t *zs_hold_take(zs_engine_t *engine, zs_layout_t *ranges);
/* A hold that does not wait, since its taker has seen to the calls before it. It may only read. */
zs_hold_t *zs_hold_claim(zs_engine_t *engine, zs_layout_t *ranges, bool is_write);
void zs_hold_release(zs_hold_t *hold);

#endif
