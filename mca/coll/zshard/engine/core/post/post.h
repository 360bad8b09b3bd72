/* A call's way in. */
#ifndef ZS_ENGINE_CORE_POST_POST_H
#define ZS_ENGINE_CORE_POST_POST_H

#include "engine/device/streams.h"

/* Runs a blocking call to its end. */
zs_status_t zs_call_run(zs_call_t *call);

/* Once for a request, in the order in which the program made it. */
void zs_call_init(zs_call_t *call);
/*
 * Starts a request, and never waits for a peer. The runtime's `complete` follows, perhaps at once.
 * A persistent request may then be posted again.
 */
void zs_call_post(zs_call_t *call);
/* For a caller that knows that no further post follows at once. */
void zs_call_end_burst(zs_engine_t *engine);
/* The call also follows the marks, which are then none. In place, its post waits for none. */
void zs_call_post_after(zs_call_t *call, zs_marks_t *marks);
/* The request is complete, or was never posted, and is about to be freed. */
void zs_call_forget(zs_call_t *call);

/* A post's first step, for a call that the caller runs itself, and that so cannot go ahead. */
void zs_call_find_devices(zs_call_t *call);

#endif
