/*
 * Wire-up, polled from progress so that a team's first post stays local. A rank makes its control
 * block, and maps the bases of its group, unless its process has. Then come the exchanges, each an
 * allgather in a logarithmic number of steps:
 *
 *   1. Offers: where its blocks are, and whom it has mapped. Those that mapped exactly the same
 * ranks form a host. Nothing more can fail if all blocks lie in bases, so this is usually the last.
 *   2. Otherwise they map the blocks, and all say how that went.
 *   3. If there are several hosts, and a rank had yet to open the network, all say how that went.
 *
 * So all ranks succeed or all fail.
 */
#include "engine/net/wireup.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/guard/guard.h"
#include "engine/log/journal.h"
#include "engine/log/message.h"
#include "engine/net/loss.h"
#include "engine/net/neighbours.h"

enum { OFFERS, MAPPINGS, NETWORKS };

typedef struct {
    uint64_t group; /* a hash of the ranks that it has mapped, and itself */
    uint64_t nonce;
    uint32_t eager_size, eager_bcast_size;
    uint64_t allreduce_switch;
    zs_network_t network;
    zs_ref_t control, reserve;
    uint32_t staging;
    bool is_final; /* it has mapped its whole group, and its own blocks lie in its base */
    bool is_shared, has_network;
    bool empty_calls : 1, must_be_finite : 1;
} offer_t;

/* For the later exchanges. Its reason would make the first several times as long. */
typedef struct {
    uint64_t group;
    bool has_control, has_network;
    int32_t unmapped; /* a rank of its group that it could not map, or -1 */
    zs_tl_error_t why;
} outcome_t;

typedef struct zs_wireup {
    int step;
    void *exchange;      /* NULL once the last is over */
    outcome_t *outcomes; /* these two have an entry a rank */
    uint64_t *groups;
    zs_local_t *locals; /* this rank's group */
    int count, own;     /* of those */
    offer_t offers[];
} wireup_t;

static bool make_control(zs_team_t *team, offer_t *offer, zs_tl_error_t *error)
{
    zs_engine_t *engine = team->engine;
    int count = team->wireup->count;
    size_t control_bytes = zs_control_bytes(count);
    size_t chunk = zs_pipe_chunk_bytes(ZS_RESERVE_CHUNK, count);

    zs_arena_tidy(&engine->controls);
    team->control = zs_arena_take(&engine->controls, control_bytes, count, error);
    if (!team->control) {
        return false;
    }
    team->reserve = zs_arena_take(&engine->controls, zs_pipe_bytes(chunk), count, error);
    if (!team->reserve) {
        return false;
    }
    memset(team->control->data + offsetof(zs_control_t, slots), 0,
           control_bytes - offsetof(zs_control_t, slots));
    zs_pipe_reset((zs_pipe_t *)team->reserve->data, chunk);
    team->members[team->wireup->own].control = (zs_control_t *)team->control->data;
    offer->control = team->control->ref;
    offer->reserve = team->reserve->ref;
    offer->is_shared = zs_tl_address(engine->tl, &(zs_tl_address_t){0}, error);
    offer->staging =
        engine->settings.staging_size > 0 ? zs_arena_first_segment(&engine->staging) : 0;
    team->has_staging = offer->staging != 0;
    return true;
}

static bool lies_in_base(const offer_t *offer)
{
    return zs_tl_is_base_part(offer->control.segment) &&
           zs_tl_is_base_part(offer->reserve.segment) &&
           (!offer->staging || zs_tl_is_base_part(offer->staging));
}

static bool map_bases(zs_team_t *team, offer_t *offer)
{
    const wireup_t *wireup = team->wireup;
    zs_tl_error_t ignored; /* map_blocks() meets it again */

    for (int i = 0; i < wireup->count; i++) {
        if (i != wireup->own &&
            !zs_neighbour_map(team->engine, wireup->locals[i].process, &ignored)) {
            return false;
        }
        offer->group = zs_mix(offer->group, (uint64_t)wireup->locals[i].rank);
    }
    return true;
}

/* Maps every segment that a pipe can be in, so that no call can later fail to reach one. */
static bool map_member(zs_team_t *team, int index, zs_tl_error_t *error)
{
    const zs_local_t *local = &team->wireup->locals[index];
    const offer_t *offer = &team->wireup->offers[local->rank];
    zs_member_t *member = &team->members[index];

    member->peer = zs_neighbour_map(team->engine, local->process, error);
    if (!member->peer || !zs_block_open(member->peer, offer->reserve, error) ||
        (offer->staging && !zs_tl_segment_attach(member->peer, offer->staging, error))) {
        return false;
    }
    member->control = (zs_control_t *)zs_block_open(member->peer, offer->control, error);
    return member->control != NULL;
}

/* A rank that shares nothing has given its own reason. */
static void map_blocks(zs_team_t *team, outcome_t *outcome)
{
    const wireup_t *wireup = team->wireup;
    bool is_shared = wireup->offers[team->rank].is_shared;

    for (int i = 0; i < wireup->count; i++) {
        int rank = wireup->locals[i].rank;
        const offer_t *offer = &wireup->offers[rank];
        if (i == wireup->own ||
            (is_shared && offer->is_shared && map_member(team, i, &outcome->why))) {
            outcome->group = zs_mix(outcome->group, (uint64_t)rank);
        } else if (!is_shared || offer->is_shared) {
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
    const offer_t *offers = team->wireup->offers;

    for (int rank = 0; rank < team->ranks; rank++) {
        if (!outcomes[rank].has_control) {
            say_why(team, true, rank, "has no memory for a new communicator",
                    "Free some, or allow more shared memory.");
            return false;
        }
        /* Their calls of zero elements would put the ranks out of step. */
        if (offers[rank].empty_calls != offers[0].empty_calls) {
            zs_say(team,
                   "only one of ranks 0 and %d sees calls of zero elements. Set "
                   "coll_zshard_empty_calls to 0 on all.",
                   rank);
            return false;
        }
        if (offers[rank].must_be_finite != offers[0].must_be_finite) {
            zs_say(team,
                   "only one of ranks 0 and %d has coll_zshard_nonfinite=error. Set it on all, or "
                   "on none.",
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
    for (int i = 0; i < wireup->count; i++) {
        if (wireup->outcomes[wireup->locals[i].rank].group == wireup->outcomes[team->rank].group) {
            team->local_rank = i == wireup->own ? team->local_size : team->local_rank;
            team->members[team->local_size++] = team->members[i];
        }
    }
}

/* Ranks that switched paths at different sizes would wait for each other in different places. */
static void agree_on_tuning(zs_team_t *team)
{
    zs_terms_t *terms = &team->terms;
    size_t allreduce_switch = SIZE_MAX;

    for (int rank = 0; rank < team->ranks; rank++) {
        const offer_t *offer = &team->wireup->offers[rank];
        terms->eager_size = zs_min(terms->eager_size, offer->eager_size);
        terms->eager_bcast_size = zs_min(terms->eager_bcast_size, offer->eager_bcast_size);
        allreduce_switch = zs_min(allreduce_switch, offer->allreduce_switch);
    }
    terms->whole_limit = zs_whole_limit(team->ranks, allreduce_switch);
}

static void conclude(zs_team_t *team, bool reached, zs_hosts_t *hosts)
{
    zs_engine_t *engine = team->engine;

    if (reached && engine->settings.nonfinite != ZS_NONFINITE_IGNORE) {
        team->watch.alarm = &zs_neighbours_findings(engine)->alarm;
    }
    zs_lock(&team->lock);
    if (reached) {
        agree_on_tuning(team);
        team->key = team->wireup->offers[0].nonce;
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
        network = zs_network_slower(network, wireup->offers[rank].network);
    }
    zs_hosts_t *hosts = zs_hosts_create(wireup->groups, team->ranks, team->rank, network);
    if (hosts) {
        conclude(team, true, hosts);
    } else {
        wireup->exchange = NULL;
        zs_warn_of_memory(team);
    }
}

static void exchange(zs_team_t *team, int step)
{
    wireup_t *wireup = team->wireup;
    const zs_exchange_t what = step == OFFERS
                                   ? (zs_exchange_t){step, wireup->offers, sizeof(offer_t)}
                                   : (zs_exchange_t){step, wireup->outcomes, sizeof(outcome_t)};

    wireup->step = step;
    wireup->exchange = team->engine->runtime.exchange_start(team->comm, &what);
    if (!wireup->exchange) {
        give_up(team);
    }
}

static void find_group(zs_team_t *team)
{
    const zs_engine_t *engine = team->engine;
    wireup_t *wireup = team->wireup;
    int found = 0;

    for (int rank = 0; rank < team->ranks; rank++) {
        zs_neighbour_t *process =
            zs_neighbour_find(engine, engine->runtime.world_rank(team->comm, rank));
        if (process) {
            wireup->locals[found++] = (zs_local_t){rank, process};
        }
    }
    wireup->count = zs_keep_own_group(engine, wireup->locals, found, team->rank);
    while (wireup->locals[wireup->own].rank != team->rank) {
        wireup->own++;
    }
}

static void begin(zs_team_t *team)
{
    zs_engine_t *engine = team->engine;
    size_t ranks = (size_t)team->ranks;
    size_t bytes_a_rank = sizeof(offer_t) + sizeof(outcome_t) + sizeof(uint64_t);
    wireup_t *wireup = calloc(1, sizeof *wireup + ranks * bytes_a_rank +
                                     (size_t)team->neighbours * sizeof(zs_local_t));

    team->wireup = wireup;
    if (!wireup) {
        zs_warn_of_memory(team);
        return;
    }
    wireup->outcomes = (outcome_t *)(wireup->offers + ranks);
    wireup->groups = (uint64_t *)(wireup->outcomes + ranks);
    wireup->locals = (zs_local_t *)(wireup->groups + ranks);
    find_group(team);

    offer_t *offer = &wireup->offers[team->rank];
    outcome_t *outcome = &wireup->outcomes[team->rank];
    offer->nonce = zs_mix(
        team->label, zs_mix((uint64_t)engine->settings.world_rank, zs_add(&engine->wireups, 1)));
    offer->eager_size = (uint32_t)team->terms.eager_size;
    offer->eager_bcast_size = (uint32_t)team->terms.eager_bcast_size;
    offer->allreduce_switch = team->tuning.allreduce_switch;
    offer->network = team->tuning.network;
    offer->empty_calls = engine->settings.empty_calls;
    offer->must_be_finite = engine->settings.nonfinite == ZS_NONFINITE_ERROR;
    offer->has_network = outcome->has_network = engine->net != NULL;
    outcome->unmapped = -1;
    outcome->has_control = make_control(team, offer, &outcome->why);
    offer->is_final = offer->is_shared && lies_in_base(offer) && map_bases(team, offer);
    exchange(team, OFFERS);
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

static bool all_offers_are_final(const zs_team_t *team)
{
    for (int rank = 0; rank < team->ranks; rank++) {
        if (!team->wireup->offers[rank].is_final) {
            return false;
        }
    }
    return true;
}

static void read_offers(zs_team_t *team)
{
    wireup_t *wireup = team->wireup;

    map_blocks(team, &wireup->outcomes[team->rank]);
    if (!all_offers_are_final(team)) {
        exchange(team, MAPPINGS);
        return;
    }
    /* Each rank's outcome follows from its offer. */
    for (int rank = 0; rank < team->ranks; rank++) {
        outcome_t *outcome = &wireup->outcomes[rank];
        outcome->group = wireup->offers[rank].group;
        outcome->has_control = true;
        outcome->has_network = wireup->offers[rank].has_network;
        outcome->unmapped = -1;
    }
    read_outcomes(team);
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
    } else if (state == ZS_EXCHANGE_DONE && wireup->step == OFFERS) {
        read_offers(team);
    } else if (state == ZS_EXCHANGE_DONE && wireup->step == MAPPINGS) {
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

int zs_wireup_awaited(zs_team_t *team)
{
    if (atomic_exchange(&team->is_wiring_up, true)) {
        return -1;
    }
    void *pending = team->wireup ? team->wireup->exchange : NULL;
    int rank = pending ? team->engine->runtime.exchange_awaited(pending) : -1;
    team->is_wiring_up = false;
    return rank;
}

void zs_wireup_destroy(zs_team_t *team)
{
    free(team->wireup);
    team->wireup = NULL;
}
