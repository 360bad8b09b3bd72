/*
 * Makes allocations and new segments fail, and counts what is not freed. It is for coroutines, and
 * needs the linker's flags in `shortage_wraps`.
 */
#ifndef ZS_SIM_SHORTAGE_H
#define ZS_SIM_SHORTAGE_H

#include "test/sim/world/world.h"

/* Before a world. After `successes` of any ranks one fails, and that rank's next: `failures` in
 * all. */
void zs_sim_shortage_plan(long successes, int failures);
/* Only what an actor asks for while it is exposed counts, or fails. Returns whether it was. */
bool zs_sim_shortage_expose(bool is_exposed);
bool zs_sim_shortage_has_struck(void);
/* Allocations since the plan, less frees. */
long zs_sim_shortage_unfreed(void);

#endif
