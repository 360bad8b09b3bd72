/* Advances a team's calls. */
#ifndef ZS_ENGINE_CORE_ADVANCE_H
#define ZS_ENGINE_CORE_ADVANCE_H

#include "engine/core/transitions.h"

/*
 * One step of a running call, under no lock. ZS_DONE if it has left that state, and so is no longer
 * the caller's to touch.
 */
zs_step_t zs_call_step(zs_call_t *call);
/* Publishes and matches. Needs the lock. These two return whether anything happened. */
bool zs_team_advance(zs_team_t *team, zs_work_t *work);
/* That and all else, but for the steps of calls whose posters run them. Hold no lock. */
bool zs_team_progress(zs_team_t *team);

#endif
