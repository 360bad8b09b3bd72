/*
 * Calls for which some rank had no pipe take turns, one at a time in a team, so that its reserve is
 * always enough. Rank 0 picks each from those that every rank has started; a call in its turn
 * therefore needs nothing but progress, and a stalled call never holds one.
 *
 * A rank's turn ends when all ranks have left its pipe. By then they have read its zs_turn_t too.
 */
#include "engine/team.h"

void zs_turn_request(zs_call_t *call)
{
    zs_team_t *team = call->team;

    zs_lock(&team->lock);
    atomic_store_explicit(&call->state, ZS_CALL_WAITING, memory_order_relaxed);
    zs_list_append(&team->turn_queue, &call->link);
    zs_unlock(&team->lock);
}

static const zs_turn_t *turn_of(const zs_team_t *team, int rank, uint64_t number)
{
    const zs_turn_t *turn = &team->members[rank].board->turn;

    /* Pairs with the release in zs_turn_grant(). */
    return atomic_load_explicit(&turn->number, memory_order_acquire) == number ? turn : NULL;
}

static zs_call_t *next_in_turn(zs_team_t *team)
{
    const zs_turn_t *chosen = team->rank == 0 ? NULL : turn_of(team, 0, team->turns + 1);

    if (team->rank != 0 && !chosen) {
        return NULL;
    }
    ZS_LIST_EACH (link, &team->turn_queue) {
        zs_call_t *call = ZS_CONTAINER(link, zs_call_t, link);
        if (!chosen || call->id == chosen->id) {
            return call;
        }
    }
    return NULL;
}

bool zs_turn_grant(zs_team_t *team)
{
    zs_turn_t *turn = &team->members[team->rank].board->turn;
    zs_call_t *call = team->in_turn ? NULL : next_in_turn(team);

    if (!call) {
        return false;
    }
    if (!call->pipe) {
        call->pipe = zs_team_take_pipe(team);
    }
    if (!call->pipe) {
        zs_pipe_t *reserve = (zs_pipe_t *)team->reserve->data;
        zs_block_rearm(team->reserve);
        zs_pipe_reset(reserve, reserve->chunk_bytes);
        call->pipe = team->reserve;
    }
    team->in_turn = true;
    turn->id = call->id;
    turn->pipe = call->pipe->ref;
    atomic_store_explicit(&turn->number, ++team->turns, memory_order_release);
    zs_list_remove(&call->link);
    zs_call_wake(call);
    return true;
}

bool zs_turn_pipe(const zs_team_t *team, int rank, zs_ref_t *pipe)
{
    const zs_turn_t *turn = turn_of(team, rank, team->turns);

    if (turn) {
        *pipe = turn->pipe;
    }
    return turn != NULL;
}
