/* Gives a team up once it has lost a rank. */
#ifndef ZS_ENGINE_NET_LOSS_H
#define ZS_ENGINE_NET_LOSS_H

#include "engine/net/endpoints.h"

/* The team can go on no longer because of `rank`, perhaps this one. Under any lock or none. */
void zs_team_lose(zs_team_t *team, int rank, const char *reason);
/* As zs_engine_link(), for a rank of a team, which is lost if that fails. */
zs_link_t *zs_team_link(zs_team_t *team, int rank);
/* For a rank whose link has failed. */
void zs_team_lose_link(zs_team_t *team, int rank, const zs_link_t *link);
/* The same on another rank's word, which may come before this rank has finished wire-up. */
void zs_engine_hear_loss(zs_engine_t *engine, zs_notice_t *notice, size_t bytes);
/* The team has just become ready. Hold no lock. */
void zs_team_recall_loss(zs_team_t *team);
/* If the team has had a loss: says so, tells all ranks, and makes it unreachable. Hold no lock. */
void zs_team_heed_loss(zs_team_t *team);

#endif
