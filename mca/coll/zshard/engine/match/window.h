/*
 * A new call's summary is sent only while few earlier calls await their outcomes, or it could fill
 * a slow host's memory. The earliest can always go, so hosts never wait in a circle. A host's other
 * ranks do the same, and so poll only a few mailboxes.
 */
#ifndef ZS_ENGINE_MATCH_WINDOW_H
#define ZS_ENGINE_MATCH_WINDOW_H

#include "engine/state/match.h"

/* If not, the call is kept, and comes to the team's `admitted` later. Needs the lock. */
bool zs_window_enter(zs_call_t *call);
/* Takes the lock. Harmless for a call that is not in it. */
void zs_window_leave(zs_call_t *call);

#endif
