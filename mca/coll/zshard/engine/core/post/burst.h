/* The first step of a request across hosts, which its poster takes. */
#ifndef ZS_ENGINE_CORE_POST_BURST_H
#define ZS_ENGINE_CORE_POST_BURST_H

#include "engine/state/call.h"

/* Needs the lock. If so, the request is now its poster's to run. */
bool zs_burst_takes_first_step(zs_call_t *call);
/* Under no lock. `unfinished` is how many calls its team had. */
void zs_burst_take_first_step(zs_call_t *call, size_t unfinished);

#endif
