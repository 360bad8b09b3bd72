/* Lets a team's ranks find each other, in its first call. */
#ifndef ZS_ENGINE_NET_WIREUP_H
#define ZS_ENGINE_NET_WIREUP_H

#include "engine/state/team.h"

/* Hold no lock. */
bool zs_wireup_progress(zs_team_t *team);
void zs_wireup_destroy(zs_team_t *team);
/* A rank that it waits for, which may itself be waiting. Or -1. May hold the lock. */
int zs_wireup_awaited(zs_team_t *team);

#endif
