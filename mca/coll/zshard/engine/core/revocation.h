/*
 * Under MPI's fault tolerance, the runtime revokes a communicator's collectives when the program
 * says so or a rank has died. It tells every rank itself. The team's calls then fail as after any
 * loss, and the program goes on with another communicator.
 */
#ifndef ZS_ENGINE_CORE_REVOCATION_H
#define ZS_ENGINE_CORE_REVOCATION_H

#include "engine/state/team.h"

void zs_team_ask_if_revoked(zs_team_t *team);

/* Needs the lock. */
static inline void zs_team_heed_revocation(zs_team_t *team)
{
    if (team->engine->runtime.is_revoked) {
        zs_team_ask_if_revoked(team);
    }
}

/*
 * For a closed team. If other ranks may still use its blocks, this takes the team and returns true.
 * zs_engine_free_revoked() then frees both, once those ranks have closed theirs or ended.
 */
bool zs_team_outlives_revocation(zs_team_t *team);
/* If `is_last`, the engine is ending, and nothing is waited for. */
void zs_engine_free_revoked(zs_engine_t *engine, bool is_last);

#endif
