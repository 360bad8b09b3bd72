#include "engine/core/revocation.h"

#include <stdlib.h>

#include "engine/core/engine.h"
#include "engine/device/blocks.h"

/* During wire-up it is the exchange that fails. */
void zs_team_ask_if_revoked(zs_team_t *team)
{
    int dead_rank;

    if (!zs_team_is_ready(team) || team->closed ||
        !team->engine->runtime.is_revoked(team->comm, &dead_rank)) {
        return;
    }
    if (!atomic_exchange(&team->loss.is_claimed, true) && dead_rank >= 0) {
        team->loss.rank = dead_rank;
        team->loss.reason = (zs_tl_error_t){"Open MPI reports that it has failed"};
        team->loss.is_unheeded = true;
    }
    atomic_store_explicit(&team->state, ZS_TEAM_UNREACHABLE, memory_order_release);
}

bool zs_team_has_lost_rank(const zs_team_t *team)
{
    return team->loss.is_claimed;
}

/* Across hosts nothing tells when UCX is done with a block. */
bool zs_team_outlives_revocation(zs_team_t *team)
{
    zs_engine_t *engine = team->engine;

    if (!team->loss.is_claimed || team->terms.hosts) {
        return false;
    }
    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        zs_block_leave(team->members[local_rank].control, team->local_rank);
    }
    zs_lock(&engine->lock);
    zs_list_append(&engine->revoked_teams, &team->member);
    zs_unlock(&engine->lock);
    return true;
}

static bool is_left_by_all(const zs_team_t *team)
{
    int local_rank;

    while ((local_rank = zs_block_first_reader(team->control)) >= 0 &&
           zs_tl_peer_is_gone(team->members[local_rank].peer)) {
        zs_block_leave(team->control->data, local_rank);
    }
    return local_rank < 0;
}

static void free_team(zs_team_t *team)
{
    zs_engine_t *engine = team->engine;

    zs_block_give_back(team->control);
    zs_block_give_back(team->reserve);
    zs_arena_free_all_of(&engine->staging, team->key);
    zs_arena_free_all_of(&engine->buckets, team->key);
    zs_devices_free_all_of(engine, team->key);
    free(team);
}

void zs_engine_free_revoked(zs_engine_t *engine, bool is_last)
{
    zs_list_t left;

    zs_list_init(&left);
    zs_lock(&engine->lock);
    ZS_LIST_EACH (link, &engine->revoked_teams) {
        if (is_last || is_left_by_all(ZS_CONTAINER(link, zs_team_t, member))) {
            zs_list_remove(link);
            zs_list_append(&left, link);
        }
    }
    zs_unlock(&engine->lock);
    ZS_LIST_EACH (link, &left) {
        free_team(ZS_CONTAINER(link, zs_team_t, member));
    }
}
