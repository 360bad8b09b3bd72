/* The general path, for any call. Both need the team's lock, and let go of it. */
#ifndef ZS_ENGINE_CORE_POST_SUBMIT_H
#define ZS_ENGINE_CORE_POST_SUBMIT_H

#include "engine/state/call.h"

void zs_submit(zs_call_t *call);
/* Takes over from the small path, which has published the call's header. */
void zs_submit_published(zs_call_t *call);

#endif
