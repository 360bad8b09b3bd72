/*
 * Calls for which some rank had no pipe take turns, one at a time in a team, so that its reserve is
 * always enough. Rank 0 picks each from those that every rank has started; a call in its turn
 * therefore needs nothing but progress, and a stalled call never holds one. The choice passes from
 * host to host, and on each from its first rank's control block. The call then tries again, with
 * pipes.
 *
 * A rank's turn ends when all ranks of its host have left its pipe, and so have read that control
 * block.
 */
#include "engine/match/turn.h"

#include <stdlib.h>

#include "engine/match/publish.h"
#include "engine/net/loss.h"

/* The first rank of the host so many places on, or -1 past either end. */
static int leader_at(const zs_team_t *team, int places)
{
    int host = team->terms.hosts ? team->terms.hosts->own + places : -1;

    return team->local_rank == 0 && host >= 0 && host < team->terms.hosts->count
               ? zs_hosts_rank(team->terms.hosts, host, 0)
               : -1;
}

void zs_turn_link(zs_team_t *team)
{
    zs_link_t *from = leader_at(team, -1) < 0 ? NULL : zs_team_link(team, leader_at(team, -1));
    zs_link_t *to = leader_at(team, 1) < 0 ? NULL : zs_team_link(team, leader_at(team, 1));

    zs_lock(&team->lock);
    team->turns.from = from ? from : team->turns.from;
    team->turns.to = to ? to : team->turns.to;
    zs_unlock(&team->lock);
}

static bool hear_choice(zs_team_t *team, uint64_t *id)
{
    zs_message_t *inbound = &team->turns.inbound;
    int sender = leader_at(team, -1);
    zs_transfer_state_t state =
        team->turns.from ? zs_net_fetch(team->engine->net, team->turns.from,
                                        zs_tag(team, 0, ZS_TAG_TURN, sender), sizeof *id, inbound)
                         : ZS_TRANSFER_PENDING;

    if (state == ZS_TRANSFER_FAILED ||
        (state == ZS_TRANSFER_DONE && inbound->bytes != sizeof *id)) {
        zs_team_lose_link(team, sender, team->turns.from);
        return false;
    }
    if (state == ZS_TRANSFER_DONE) {
        memcpy(id, inbound->data, sizeof *id);
    }
    return state == ZS_TRANSFER_DONE;
}

static bool read_choice(const zs_team_t *team, uint64_t *id)
{
    const zs_turn_t *turn = &team->members[0].control->turn;

    /* Pairs with the release in pass_choice_on(). */
    if (atomic_load_explicit(&turn->number, memory_order_acquire) != team->turns.count + 1) {
        return false;
    }
    *id = turn->id;
    return true;
}

static zs_call_t *next_in_turn(zs_team_t *team)
{
    uint64_t id = 0;

    if (team->rank != 0 &&
        !(team->local_rank == 0 ? hear_choice(team, &id) : read_choice(team, &id))) {
        return NULL;
    }
    ZS_LIST_EACH (link, &team->turns.queue) {
        zs_call_t *call = ZS_CONTAINER(link, zs_call_t, link);
        if (team->rank == 0 || call->id == id) {
            return call;
        }
    }
    return NULL;
}

static void pass_choice_on(zs_team_t *team, uint64_t id)
{
    zs_turn_t *turn = &team->members[0].control->turn;

    free(team->turns.inbound.data);
    team->turns.inbound = (zs_message_t){0};
    if (team->turns.to) {
        zs_net_post(team->turns.to, zs_tag(team, 0, ZS_TAG_TURN, team->rank), &id, sizeof id, true);
    }
    turn->id = id;
    atomic_store_explicit(&turn->number, team->turns.count, memory_order_release);
}

zs_call_t *zs_turn_grant(zs_team_t *team)
{
    zs_call_t *call = team->turns.is_taken ? NULL : next_in_turn(team);

    if (!call) {
        return NULL;
    }
    call->pipe = zs_call_take_pipe(call);
    if (!call->pipe) {
        zs_pipe_t *reserve = (zs_pipe_t *)team->reserve->data;
        zs_block_rearm(team->reserve);
        zs_pipe_reset(reserve, reserve->chunk_bytes);
        call->pipe = team->reserve;
    }
    call->has_turn = team->turns.is_taken = true;
    team->turns.count++;
    team->out_of_order--;
    if (team->local_rank == 0) {
        pass_choice_on(team, call->id);
    }
    zs_list_remove(&call->link);
    return call;
}
