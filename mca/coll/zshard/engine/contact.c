/*
 * First contact, polled from progress so that a team's first post stays local. Its exchanges:
 *
 *   1. The ranks of a machine make their boards, and swap cards.
 *   2. If one of them has no staging yet, it maps that, and they swap cards again. A rank can do
 *      without staging, so it must not take the memory that a later rank needs for its board.
 *   3. They try to map each other, and all ranks swap verdicts. Those that mapped exactly the same
 *      ranks form a host.
 *   4. If there are several hosts, and a rank had yet to open the network, all say how that went.
 *
 * So all ranks succeed or all fail.
 */
#include <stdio.h>
#include <stdlib.h>

#include "engine/message.h"
#include "engine/network.h"

enum { CARDS, CARDS_WITH_STAGING, VERDICTS, NETWORKS };

typedef struct {
    zs_tl_address_t address;
    bool is_shared, wants_staging;
    zs_ref_t board, reserve;
    uint32_t staging;
} card_t;

typedef struct {
    uint64_t group; /* a hash of the ranks that it has mapped, and itself */
    uint64_t nonce;
    uint64_t eager_size, allreduce_switch;
    bool has_board, has_network, empty_calls;
    int32_t unmapped; /* a rank of its machine that it could not map, or -1 */
    zs_tl_error_t why;
} verdict_t;

typedef struct zs_contact {
    int step;
    void *exchange;   /* NULL once the last is over */
    card_t *cards;    /* of the neighbours */
    uint64_t *groups; /* scratch, like these an entry a rank */
    int *neighbours;  /* the ranks of this machine */
    int own;          /* among those */
    verdict_t verdicts[];
} contact_t;

static void offer_staging(zs_team_t *team, card_t *card)
{
    card->staging = zs_arena_first_segment(&team->engine->staging);
    team->has_staging = card->staging != 0;
}

static bool make_board(zs_team_t *team, card_t *card, zs_tl_error_t *error)
{
    zs_engine_t *engine = team->engine;
    size_t board_bytes = zs_board_bytes(team->neighbours);
    size_t chunk = zs_pipe_chunk_bytes(ZS_RESERVE_CHUNK, team->neighbours);

    team->board = zs_arena_take(&engine->boards, board_bytes, team->neighbours, error);
    if (!team->board) {
        return false;
    }
    team->reserve = zs_arena_take(&engine->boards, zs_pipe_bytes(chunk), team->neighbours, error);
    if (!team->reserve) {
        return false;
    }
    memset(team->board->data + offsetof(zs_board_t, slots), 0,
           board_bytes - offsetof(zs_board_t, slots));
    zs_pipe_reset((zs_pipe_t *)team->reserve->data, chunk);
    team->members[team->contact->own].board = (zs_board_t *)team->board->data;
    card->board = team->board->ref;
    card->reserve = team->reserve->ref;
    card->is_shared = zs_tl_address(engine->tl, &card->address, error);
    if (engine->staging.mapped > 0) {
        offer_staging(team, card);
    } else {
        card->wants_staging = engine->settings.staging_size > 0;
    }
    return true;
}

/* Maps every segment that a pipe can be in, so that no call can later fail to reach one. */
static bool map_member(zs_team_t *team, zs_member_t *member, const card_t *card,
                       zs_tl_error_t *error)
{
    member->peer = zs_tl_connect(team->engine->tl, &card->address, error);
    if (!member->peer || !zs_block_open(member->peer, card->reserve, error) ||
        (card->staging && !zs_tl_segment_attach(member->peer, card->staging, error))) {
        return false;
    }
    member->board = (zs_board_t *)zs_block_open(member->peer, card->board, error);
    return member->board != NULL;
}

/* A rank that shares nothing has given its own reason. */
static void map_neighbours(zs_team_t *team, verdict_t *verdict)
{
    const contact_t *contact = team->contact;
    bool is_shared = contact->cards[contact->own].is_shared;

    for (int i = 0; i < team->neighbours; i++) {
        int rank = contact->neighbours[i];
        const card_t *card = &contact->cards[i];
        if (i == contact->own || (is_shared && card->is_shared &&
                                  map_member(team, &team->members[i], card, &verdict->why))) {
            verdict->group = zs_mix(verdict->group, (uint64_t)rank);
        } else if (!is_shared || card->is_shared) {
            verdict->unmapped = rank;
        }
    }
}

static void say_why(zs_team_t *team, bool is_error, int rank, const char *what, const char *remedy)
{
    zs_text_t why = {0};

    zs_text_add(&why, "%.*s", (int)sizeof(zs_tl_error_t) - 1,
                team->contact->verdicts[rank].why.text);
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
    const verdict_t *verdicts = team->contact->verdicts;

    for (int rank = 0; rank < team->ranks; rank++) {
        if (!verdicts[rank].has_board) {
            say_why(team, true, rank, "has no memory for a new communicator",
                    "Free some, or allow more shared memory.");
            return false;
        }
        /* Their calls of zero elements would put the ranks out of step. */
        if (verdicts[rank].empty_calls != verdicts[0].empty_calls) {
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
        if (!team->contact->verdicts[rank].has_network) {
            return rank;
        }
    }
    return -1;
}

static bool is_one_host(const zs_team_t *team)
{
    const verdict_t *verdicts = team->contact->verdicts;
    int rank = 1;

    while (rank < team->ranks && verdicts[rank].group == verdicts[0].group) {
        rank++;
    }
    return rank == team->ranks;
}

/* Every rank notes the warning, since any may be rank 0 of a later communicator. */
static void warn_of_unmapped(zs_team_t *team)
{
    for (int rank = 0; rank < team->ranks; rank++) {
        if (team->contact->verdicts[rank].unmapped >= 0 &&
            !atomic_exchange(&team->engine->warned_of_unmapped, true) && team->rank == 0) {
            say_why(team, false, rank, "cannot map the memory of all ranks on its machine",
                    "They use messages instead, which is slower. Let UCX_TLS include sm, and keep "
                    "them in one container. This is said only once.");
        }
    }
}

/* Keeps only the members of this rank's host. Needs the lock. */
static void take_seats(zs_team_t *team, zs_hosts_t *hosts)
{
    const contact_t *contact = team->contact;

    team->hosts = hosts;
    team->seats = 0;
    for (int i = 0; i < team->neighbours; i++) {
        if (contact->verdicts[contact->neighbours[i]].group ==
            contact->verdicts[team->rank].group) {
            team->seat = i == contact->own ? team->seats : team->seat;
            team->members[team->seats++] = team->members[i];
        }
    }
}

/* Ranks that switched paths at different sizes would wait for each other in different places. */
static void agree_on_tuning(zs_team_t *team)
{
    zs_tuning_t agreed = team->tuning;

    for (int rank = 0; rank < team->ranks; rank++) {
        const verdict_t *verdict = &team->contact->verdicts[rank];
        agreed.eager_size = zs_min(agreed.eager_size, verdict->eager_size);
        agreed.allreduce_switch = zs_min(agreed.allreduce_switch, verdict->allreduce_switch);
    }
    team->tuning.eager_size = agreed.eager_size;
    team->whole_limit = zs_allreduce_whole_limit(team->ranks, agreed.allreduce_switch);
}

static void conclude(zs_team_t *team, bool reached, zs_hosts_t *hosts)
{
    zs_lock(&team->lock);
    if (reached) {
        agree_on_tuning(team);
        team->key = team->contact->verdicts[0].nonce;
        take_seats(team, hosts);
        team->reserve->readers = team->seats;
    }
    atomic_store_explicit(&team->state, reached ? ZS_TEAM_READY : ZS_TEAM_UNREACHABLE,
                          memory_order_release);
    if (hosts) {
        zs_vote_contest_held(team);
    }
    zs_unlock(&team->lock);
    if (hosts) {
        zs_team_recall_loss(team);
    }
    zs_contact_destroy(team);
}

/* Every rank knows that contact has failed, so none will read the board. */
static void fail(zs_team_t *team)
{
    if (team->board) {
        zs_block_give_back(team->board);
    }
    if (team->reserve) {
        zs_block_give_back(team->reserve);
    }
    team->board = team->reserve = NULL;
    conclude(team, false, NULL);
}

static void give_up(zs_team_t *team)
{
    const zs_runtime_t *runtime = &team->engine->runtime;

    if (!runtime->is_revoked || !runtime->is_revoked(team->comm, &(int){0})) {
        zs_say(team, "cannot exchange addresses with the other ranks: out of memory, or Open MPI's "
                     "point-to-point layer failed.");
    }
    /* Messages may still arrive in the contact, so it is never freed. */
    team->contact = NULL;
    conclude(team, false, NULL);
}

static void succeed_across_hosts(zs_team_t *team)
{
    contact_t *contact = team->contact;

    for (int rank = 0; rank < team->ranks; rank++) {
        contact->groups[rank] = contact->verdicts[rank].group;
    }
    zs_hosts_t *hosts = zs_hosts_create(contact->groups, team->ranks, team->rank);
    if (hosts) {
        conclude(team, true, hosts);
    } else {
        contact->exchange = NULL;
        zs_warn_of_memory(team);
    }
}

static bool carries_cards(int step)
{
    return step == CARDS || step == CARDS_WITH_STAGING;
}

/* Within a machine each rank writes to every other, so it is known who is late. */
static bool is_local_exchange(const zs_team_t *team)
{
    return carries_cards(team->contact->step) || team->neighbours == team->ranks;
}

static void exchange(zs_team_t *team, int step)
{
    contact_t *contact = team->contact;

    contact->step = step;
    bool is_local = is_local_exchange(team);
    bool of_cards = carries_cards(step);
    zs_exchange_t what = {.step = step,
                          .members = is_local ? contact->neighbours : NULL,
                          .count = is_local ? team->neighbours : team->ranks,
                          .own = is_local ? contact->own : team->rank,
                          .all = of_cards ? (void *)contact->cards : (void *)contact->verdicts,
                          .bytes = of_cards ? sizeof(card_t) : sizeof(verdict_t)};

    contact->exchange = team->engine->runtime.exchange_start(team->comm, &what);
    if (!contact->exchange) {
        give_up(team);
    }
}

static void begin(zs_team_t *team)
{
    zs_engine_t *engine = team->engine;
    size_t ranks = (size_t)team->ranks;
    size_t neighbours = (size_t)team->neighbours;
    contact_t *contact =
        calloc(1, sizeof *contact + ranks * (sizeof(verdict_t) + sizeof(uint64_t)) +
                      neighbours * (sizeof(card_t) + sizeof(int)));

    team->contact = contact;
    if (!contact) {
        zs_warn_of_memory(team);
        return;
    }
    contact->cards = (card_t *)(contact->verdicts + ranks);
    contact->groups = (uint64_t *)(contact->cards + neighbours);
    contact->neighbours = (int *)(contact->groups + ranks);
    for (int rank = 0, found = 0; rank < team->ranks; rank++) {
        if (engine->runtime.is_local(team->comm, rank)) {
            contact->own = rank == team->rank ? found : contact->own;
            contact->neighbours[found++] = rank;
        }
    }
    verdict_t *verdict = &contact->verdicts[team->rank];
    verdict->nonce = zs_mix(
        team->label, zs_mix((uint64_t)engine->settings.world_rank, zs_add(&engine->contacts, 1)));
    verdict->eager_size = team->tuning.eager_size;
    verdict->allreduce_switch = team->tuning.allreduce_switch;
    verdict->empty_calls = engine->settings.empty_calls;
    verdict->has_network = engine->net != NULL;
    verdict->unmapped = -1;
    verdict->has_board = make_board(team, &contact->cards[contact->own], &verdict->why);
    exchange(team, CARDS);
}

static bool any_wants_staging(const zs_team_t *team)
{
    for (int i = 0; i < team->neighbours; i++) {
        if (team->contact->cards[i].wants_staging) {
            return true;
        }
    }
    return false;
}

static void read_cards(zs_team_t *team)
{
    contact_t *contact = team->contact;
    card_t *own = &contact->cards[contact->own];

    if (contact->step == CARDS && any_wants_staging(team)) {
        if (own->wants_staging) {
            offer_staging(team, own);
        }
        exchange(team, CARDS_WITH_STAGING);
    } else {
        map_neighbours(team, &contact->verdicts[team->rank]);
        exchange(team, VERDICTS);
    }
}

static void read_verdicts(zs_team_t *team)
{
    verdict_t *verdict = &team->contact->verdicts[team->rank];

    if (!all_can_take_part(team)) {
        fail(team);
    } else if (is_one_host(team)) {
        conclude(team, true, NULL);
    } else {
        warn_of_unmapped(team);
        if (lacks_network(team) < 0) {
            succeed_across_hosts(team);
        } else {
            verdict->has_network = zs_engine_open_network(team->engine, &verdict->why);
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
    contact_t *contact = team->contact;

    if (!contact) {
        begin(team);
        return team->contact || team->state != ZS_TEAM_UNMET;
    }
    if (!contact->exchange) {
        succeed_across_hosts(team);
        return team->state != ZS_TEAM_UNMET;
    }
    zs_exchange_state_t state = team->engine->runtime.exchange_test(contact->exchange);
    if (state == ZS_EXCHANGE_FAILED) {
        give_up(team);
    } else if (state == ZS_EXCHANGE_DONE && carries_cards(contact->step)) {
        read_cards(team);
    } else if (state == ZS_EXCHANGE_DONE && contact->step == VERDICTS) {
        read_verdicts(team);
    } else if (state == ZS_EXCHANGE_DONE) {
        read_networks(team);
    }
    return state != ZS_EXCHANGE_PENDING;
}

/* A flag and not the lock, because Open MPI may run its progress, and so ours, inside a send. */
bool zs_contact_progress(zs_team_t *team)
{
    if (atomic_exchange(&team->making_contact, true)) {
        return false;
    }
    bool moved = team->state == ZS_TEAM_UNMET && step(team);
    if (moved) {
        atomic_store_explicit(&team->has_moved, true, memory_order_relaxed);
    }
    team->making_contact = false;
    return moved;
}

bool zs_contact_awaited(zs_team_t *team, bool *awaited)
{
    bool any = false;

    if (atomic_exchange(&team->making_contact, true)) {
        return false;
    }
    const contact_t *contact = team->contact;
    for (int i = 0; contact && contact->exchange && is_local_exchange(team) && i < team->neighbours;
         i++) {
        any |= awaited[contact->neighbours[i]] =
            i != contact->own && team->engine->runtime.exchange_awaits(contact->exchange, i);
    }
    team->making_contact = false;
    return any;
}

void zs_contact_destroy(zs_team_t *team)
{
    free(team->contact);
    team->contact = NULL;
}
