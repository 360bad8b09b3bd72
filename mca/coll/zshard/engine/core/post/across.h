/* The short paths across hosts. This needs the team's lock. */
#ifndef ZS_ENGINE_CORE_POST_ACROSS_H
#define ZS_ENGINE_CORE_POST_ACROSS_H

#include "engine/state/call.h"

/* Takes one if it can, and else the general path. Lets go of the lock, and says if it is over. */
bool zs_across_start(zs_call_t *call);

#endif
