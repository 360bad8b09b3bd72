/*
 * Wire-up, polled from progress so that a team's first post stays local. Its exchanges:
 *
 *   1. The ranks of a machine make their control blocks, and swap addresses.
 *   2. If one of them has no staging yet, it maps that, and they exchange them again. A rank can do
 *      without staging, so it must not take the memory that a later rank needs for its control
 * block.
 *   3. They try to map each other, and all ranks swap outcomes. Those that mapped exactly the same
 *      ranks form a host.
 *   4. If there are several hosts, and a rank had yet to open the network, all say how that went.
 *
 * So all ranks succeed or all fail.
 */
#include "engine/net/wireup.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/guard/guard.h"
#include "engine/log/message.h"
#include "engine/net/loss.h"

enum { ADDRESSES, ADDRESSES_WITH_STAGING, OUTCOMES, NETWORKS };

typedef struct {
    zs_tl_address_t process;
    bool is_shared, wants_staging;
    zs_ref_t control, reserve;
    uint32_t staging;
} address_t;

typedef struct {
    uint64_t group; /* a hash of the ranks that it has mapped, and itself */
    uint64_t nonce;
    uint64_t eager_size, allreduce_switch;
    zs_network_t network;
    bool has_control, has_network, empty_calls;
    int32_t unmapped; /* a rank of its machine that it could not map, or -1 */
    zs_tl_error_t why;
} outcome_t;

typedef struct zs_wireup {
    int step;
    void *exchange;       /* NULL once the last is over */
    address_t *addresses; /* of the neighbours */
    uint64_t *groups;     /* scratch, like these an entry a rank */
    int *neighbours;      /* the ranks of this machine */
    int own;              /* among those */
    outcome_t outcomes[];
} wireup_t;

static void offer_staging(zs_team_t *team, address_t *address)
{
    address->staging = zs_arena_first_segment(&team->engine->staging);
    team->has_staging = address->staging != 0;
}

static bool make_control(zs_team_t *team, address_t *address, zs_tl_error_t *error)
{
    zs_engine_t *engine = team->engine;
    size_t control_bytes = zs_control_bytes(team->neighbours);
    size_t chunk = zs_pipe_chunk_bytes(ZS_RESERVE_CHUNK, team->neighbours);

    team->control = zs_arena_take(&engine->controls, control_bytes, team->neighbours, error);
    if (!team->control) {
        return false;
    }
    team->reserve = zs_arena_take(&engine->controls, zs_pipe_bytes(chunk), team->neighbours, error);
    if (!team->reserve) {
        return false;
    }
    memset(team->control->data + offsetof(zs_control_t, slots), 0,
           control_bytes - offsetof(zs_control_t, slots));
    zs_pipe_reset((zs_pipe_t *)team->reserve->data, chunk);
    team->members[team->wireup->own].control = (zs_control_t *)team->control->data;
    address->control = team->control->ref;
    address->reserve = team->reserve->ref;
    address->is_shared = zs_tl_address(engine->tl, &address->process, error);
    if (engine->staging.mapped > 0) {
        offer_staging(team, address);
    } else {
        address->wants_staging = engine->settings.staging_size > 0;
    }
    return true;
}

/* Maps every segment that a pipe can be in, so that no call can later fail to reach one. */
static bool map_member(zs_team_t *team, zs_member_t *member, const address_t *address,
                       zs_tl_error_t *error)
{
    member->peer = zs_tl_connect(team->engine->tl, &address->process, error);
    if (!member->peer || !zs_block_open(member->peer, address->reserve, error) ||
        (address->staging && !zs_tl_segment_attach(member->peer, address->staging, error))) {
        return false;
    }
    member->control = (zs_control_t *)zs_block_open(member->peer, address->control, error);
    return member->control != NULL;
}

/* A rank that shares nothing has given its own reason. */
static void map_neighbours(zs_team_t *team, outcome_t *outcome)
{
    const wireup_t *wireup = team->wireup;
    bool is_shared = wireup->addresses[wireup->own].is_shared;

    for (int i = 0; i < team->neighbours; i++) {
        int rank = wireup->neighbours[i];
        const address_t *address = &wireup->addresses[i];
        if (i == wireup->own || (is_shared && address->is_shared &&
                                 map_member(team, &team->members[i], address, &outcome->why))) {
            outcome->group = zs_mix(outcome->group, (uint64_t)rank);
        } else if (!is_shared || address->is_shared) {
            outcome->unmapped = rank;
        }
    }
}

static void say_why(zs_team_t *team, bool is_error, int rank, const char *what, const char *remedy)
{
    zs_text_t why = {0};

    zs_text_add(&why, "%.*s", (int)sizeof(zs_tl_error_t) - 1,
                team->wireup->outcomes[rank].why.text);
    zs_text_make_plain(&why, false);
    if (is_error) {
        zs_say(team, "rank %d %s (%s). %s", rank, what, why.bytes, remedy);
    } else {
        zs_warn(team, "rank %d %s (%s). %s", rank, what, why.bytes, remedy);
    }
}

/* If not, every rank says why. */
static bool all_can_take_part(zs_team_t *team)
{
    const outcome_t *outcomes = team->wireup->outcomes;

    for (int rank = 0; rank < team->ranks; rank++) {
        if (!outcomes[rank].has_control) {
            say_why(team, true, rank, "has no memory for a new communicator",
                    "Free some, or allow more shared memory.");
            return false;
        }
        /* Their calls of zero elements would put the ranks out of step. */
        if (outcomes[rank].empty_calls != outcomes[0].empty_calls) {
            zs_say(team,
                   "only one of ranks 0 and %d sees calls of zero elements. Set "
                   "coll_zshard_empty_calls to 0 on all.",
                   rank);
            return false;
        }
    }
    return true;
}

/* The first rank without one, or -1. */
static int lacks_network(const zs_team_t *team)
{
    for (int rank = 0; rank < team->ranks; rank++) {
        if (!team->wireup->outcomes[rank].has_network) {
            return rank;
        }
    }
    return -1;
}

static bool is_one_host(const zs_team_t *team)
{
    const outcome_t *outcomes = team->wireup->outcomes;
    int rank = 1;

    while (rank < team->ranks && outcomes[rank].group == outcomes[0].group) {
        rank++;
    }
    return rank == team->ranks;
}

/* Every rank notes the warning, since any may be rank 0 of a later communicator. */
static void warn_of_unmapped(zs_team_t *team)
{
    for (int rank = 0; rank < team->ranks; rank++) {
        if (team->wireup->outcomes[rank].unmapped >= 0 &&
            !atomic_exchange(&team->engine->warned_of_unmapped, true) && team->rank == 0) {
            say_why(team, false, rank, "cannot map the memory of all ranks on its machine",
                    "They use messages instead, which is slower. Let UCX_TLS include sm, and keep "
                    "them in one container. This is said only once.");
        }
    }
}

/* Keeps only the members of this rank's host. Needs the lock. */
static void keep_own_host(zs_team_t *team, zs_hosts_t *hosts)
{
    const wireup_t *wireup = team->wireup;

    team->terms.hosts = hosts;
    team->local_size = 0;
    for (int i = 0; i < team->neighbours; i++) {
        if (wireup->outcomes[wireup->neighbours[i]].group == wireup->outcomes[team->rank].group) {
            team->local_rank = i == wireup->own ? team->local_size : team->local_rank;
            team->members[team->local_size++] = team->members[i];
        }
    }
}

/* Ranks that switched paths at different sizes would wait for each other in different places. */
static void agree_on_tuning(zs_team_t *team)
{
    zs_tuning_t agreed = team->tuning;

    for (int rank = 0; rank < team->ranks; rank++) {
        const outcome_t *outcome = &team->wireup->outcomes[rank];
        agreed.eager_size = zs_min(agreed.eager_size, outcome->eager_size);
        agreed.allreduce_switch = zs_min(agreed.allreduce_switch, outcome->allreduce_switch);
    }
    team->terms.eager_size = agreed.eager_size;
    team->terms.whole_limit = zs_whole_limit(team->ranks, agreed.allreduce_switch);
}

static void conclude(zs_team_t *team, bool reached, zs_hosts_t *hosts)
{
    zs_lock(&team->lock);
    if (reached) {
        agree_on_tuning(team);
        team->key = team->wireup->outcomes[0].nonce;
        keep_own_host(team, hosts);
        team->reserve->readers = team->local_size;
    }
    atomic_store_explicit(&team->state, reached ? ZS_TEAM_READY : ZS_TEAM_UNREACHABLE,
                          memory_order_release);
    if (hosts) {
        zs_guard_contest_held(team);
    }
    zs_unlock(&team->lock);
    if (hosts) {
        zs_team_recall_loss(team);
    }
    zs_wireup_destroy(team);
}

/* Every rank knows that wire-up has failed, so none will read the control block. */
static void fail(zs_team_t *team)
{
    if (team->control) {
        zs_block_give_back(team->control);
    }
    if (team->reserve) {
        zs_block_give_back(team->reserve);
    }
    team->control = team->reserve = NULL;
    conclude(team, false, NULL);
}

static void give_up(zs_team_t *team)
{
    const zs_runtime_t *runtime = &team->engine->runtime;

    if (!runtime->is_revoked || !runtime->is_revoked(team->comm, &(int){0})) {
        zs_say(team, "cannot exchange addresses with the other ranks: out of memory, or Open MPI's "
                     "point-to-point layer failed.");
    }
    /* Messages may still arrive in the wire-up, so it is never freed. */
    team->wireup = NULL;
    conclude(team, false, NULL);
}

static void succeed_across_hosts(zs_team_t *team)
{
    wireup_t *wireup = team->wireup;
    zs_network_t network = team->tuning.network;

    for (int rank = 0; rank < team->ranks; rank++) {
        wireup->groups[rank] = wireup->outcomes[rank].group;
        network = zs_network_slower(network, wireup->outcomes[rank].network);
    }
    zs_hosts_t *hosts = zs_hosts_create(wireup->groups, team->ranks, team->rank, network);
    if (hosts) {
        conclude(team, true, hosts);
    } else {
        wireup->exchange = NULL;
        zs_warn_of_memory(team);
    }
}

static bool carries_addresses(int step)
{
    return step == ADDRESSES || step == ADDRESSES_WITH_STAGING;
}

/* Within a machine each rank writes to every other, so it is known who is late. */
static bool is_local_exchange(const zs_team_t *team)
{
    return carries_addresses(team->wireup->step) || team->neighbours == team->ranks;
}

static void exchange(zs_team_t *team, int step)
{
    wireup_t *wireup = team->wireup;

    wireup->step = step;
    bool is_local = is_local_exchange(team);
    bool of_addresses = carries_addresses(step);
    zs_exchange_t what = {.step = step,
                          .members = is_local ? wireup->neighbours : NULL,
                          .count = is_local ? team->neighbours : team->ranks,
                          .own = is_local ? wireup->own : team->rank,
                          .all =
                              of_addresses ? (void *)wireup->addresses : (void *)wireup->outcomes,
                          .bytes = of_addresses ? sizeof(address_t) : sizeof(outcome_t)};

    wireup->exchange = team->engine->runtime.exchange_start(team->comm, &what);
    if (!wireup->exchange) {
        give_up(team);
    }
}

static void begin(zs_team_t *team)
{
    zs_engine_t *engine = team->engine;
    size_t ranks = (size_t)team->ranks;
    size_t neighbours = (size_t)team->neighbours;
    wireup_t *wireup = calloc(1, sizeof *wireup + ranks * (sizeof(outcome_t) + sizeof(uint64_t)) +
                                     neighbours * (sizeof(address_t) + sizeof(int)));

    team->wireup = wireup;
    if (!wireup) {
        zs_warn_of_memory(team);
        return;
    }
    wireup->addresses = (address_t *)(wireup->outcomes + ranks);
    wireup->groups = (uint64_t *)(wireup->addresses + neighbours);
    wireup->neighbours = (int *)(wireup->groups + ranks);
    for (int rank = 0, found = 0; rank < team->ranks; rank++) {
        if (engine->runtime.is_local(team->comm, rank)) {
            wireup->own = rank == team->rank ? found : wireup->own;
            wireup->neighbours[found++] = rank;
        }
    }
    outcome_t *outcome = &wireup->outcomes[team->rank];
    outcome->nonce = zs_mix(
        team->label, zs_mix((uint64_t)engine->settings.world_rank, zs_add(&engine->wireups, 1)));
    outcome->eager_size = team->tuning.eager_size;
    outcome->allreduce_switch = team->tuning.allreduce_switch;
    outcome->network = team->tuning.network;
    outcome->empty_calls = engine->settings.empty_calls;
    outcome->has_network = engine->net != NULL;
    outcome->unmapped = -1;
    outcome->has_control = make_control(team, &wireup->addresses[wireup->own], &outcome->why);
    exchange(team, ADDRESSES);
}

static bool any_wants_staging(const zs_team_t *team)
{
    for (int i = 0; i < team->neighbours; i++) {
        if (team->wireup->addresses[i].wants_staging) {
            return true;
        }
    }
    return false;
}

static void read_addresses(zs_team_t *team)
{
    wireup_t *wireup = team->wireup;
    address_t *own = &wireup->addresses[wireup->own];

    if (wireup->step == ADDRESSES && any_wants_staging(team)) {
        if (own->wants_staging) {
            offer_staging(team, own);
        }
        exchange(team, ADDRESSES_WITH_STAGING);
    } else {
        map_neighbours(team, &wireup->outcomes[team->rank]);
        exchange(team, OUTCOMES);
    }
}

static void read_outcomes(zs_team_t *team)
{
    outcome_t *outcome = &team->wireup->outcomes[team->rank];

    if (!all_can_take_part(team)) {
        fail(team);
    } else if (is_one_host(team)) {
        conclude(team, true, NULL);
    } else {
        warn_of_unmapped(team);
        if (lacks_network(team) < 0) {
            succeed_across_hosts(team);
        } else {
            outcome->has_network = zs_engine_open_network(team->engine, &outcome->why);
            exchange(team, NETWORKS);
        }
    }
}

static void read_networks(zs_team_t *team)
{
    int rank = lacks_network(team);

    if (rank < 0) {
        succeed_across_hosts(team);
        return;
    }
    say_why(
        team, true, rank, "cannot use the network",
        "Let UCX_TLS and UCX_NET_DEVICES allow one that joins the ranks, or run without zshard.");
    fail(team);
}

static bool step(zs_team_t *team)
{
    wireup_t *wireup = team->wireup;

    if (!wireup) {
        begin(team);
        return team->wireup || team->state != ZS_TEAM_UNMET;
    }
    if (!wireup->exchange) {
        succeed_across_hosts(team);
        return team->state != ZS_TEAM_UNMET;
    }
    zs_exchange_state_t state = team->engine->runtime.exchange_test(wireup->exchange);
    if (state == ZS_EXCHANGE_FAILED) {
        give_up(team);
    } else if (state == ZS_EXCHANGE_DONE && carries_addresses(wireup->step)) {
        read_addresses(team);
    } else if (state == ZS_EXCHANGE_DONE && wireup->step == OUTCOMES) {
        read_outcomes(team);
    } else if (state == ZS_EXCHANGE_DONE) {
        read_networks(team);
    }
    return state != ZS_EXCHANGE_PENDING;
}

/* A flag and not the lock, because Open MPI may run its progress, and so ours, inside a send. */
bool zs_wireup_progress(zs_team_t *team)
{
    if (atomic_exchange(&team->is_wiring_up, true)) {
        return false;
    }
    bool moved = team->state == ZS_TEAM_UNMET && step(team);
    if (moved) {
        zs_team_note_movement(team);
    }
    team->is_wiring_up = false;
    return moved;
}

bool zs_wireup_awaited(zs_team_t *team, bool *awaited)
{
    bool any = false;

    if (atomic_exchange(&team->is_wiring_up, true)) {
        return false;
    }
    const wireup_t *wireup = team->wireup;
    for (int i = 0; wireup && wireup->exchange && is_local_exchange(team) && i < team->neighbours;
         i++) {
        any |= awaited[wireup->neighbours[i]] =
            i != wireup->own && team->engine->runtime.exchange_awaits(wireup->exchange, i);
    }
    team->is_wiring_up = false;
    return any;
}

void zs_wireup_destroy(zs_team_t *team)
{
    free(team->wireup);
    team->wireup = NULL;
}
