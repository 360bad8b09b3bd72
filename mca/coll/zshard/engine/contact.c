/*
 * First contact, polled from progress so that a team's first post stays local. The ranks exchange
 * cards, map each other's boards, and exchange the outcome, so that all succeed or all fail.
 */
#include <stdio.h>
#include <stdlib.h>

#include "engine/message.h"
#include "engine/team.h"

/* With the board, this keeps a team of up to 48 ranks under 128 KiB. */
enum { RESERVE_CHUNK = 12 << 10 };

typedef struct {
    zs_tl_address_t address;
    zs_ref_t board, reserve; /* none if the rank could not get that far */
    uint32_t staging;
    uint64_t allreduce_switch;
    bool empty_calls;
} card_t;

typedef struct {
    bool failed;
    int32_t peer; /* that could not be mapped; the rank itself if it could not share its memory */
    zs_tl_error_t why;
} verdict_t;

typedef struct zs_contact {
    int step;
    void *exchange;
    verdict_t *verdicts;
    card_t cards[];
} contact_t;

static bool write_card(zs_team_t *team, card_t *card, zs_tl_error_t *error)
{
    zs_engine_t *engine = team->engine;
    size_t board_bytes = zs_board_bytes(team->ranks);
    size_t chunk = zs_pipe_chunk_bytes(RESERVE_CHUNK, team->ranks);

    if (!zs_tl_address(engine->tl, &card->address, error)) {
        return false;
    }
    team->board = zs_arena_take(&engine->boards, board_bytes, team->ranks, error);
    if (!team->board) {
        return false;
    }
    team->reserve = zs_arena_take(&engine->boards, zs_pipe_bytes(chunk), team->ranks, error);
    if (!team->reserve) {
        return false;
    }
    zs_board_t *board = (zs_board_t *)team->board->data;
    memset(team->board->data + offsetof(zs_board_t, slots), 0,
           board_bytes - offsetof(zs_board_t, slots));
    zs_pipe_reset((zs_pipe_t *)team->reserve->data, chunk);
    team->members[team->rank].board = board;
    card->board = team->board->ref;
    card->reserve = team->reserve->ref;
    card->staging = engine->settings.staging_size ? zs_arena_first_segment(&engine->staging) : 0;
    card->allreduce_switch = engine->settings.allreduce_switch;
    card->empty_calls = engine->settings.empty_calls;
    team->has_staging = card->staging != 0;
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

/* A rank without a board says so in its own verdict. */
static void map_members(zs_team_t *team, const card_t *cards, verdict_t *verdict)
{
    for (int rank = 0; rank < team->ranks && !verdict->failed; rank++) {
        if (rank != team->rank && cards[rank].board.segment) {
            verdict->peer = rank;
            verdict->failed = !map_member(team, &team->members[rank], &cards[rank], &verdict->why);
        }
    }
}

/* Whether all succeeded. If not, every rank says why. */
static bool read_verdicts(const zs_team_t *team, const verdict_t *verdicts)
{
    for (int rank = 0; rank < team->ranks; rank++) {
        const verdict_t *verdict = &verdicts[rank];
        if (verdict->failed) {
            zs_text_t what = {0};
            zs_text_add(&what, verdict->peer == rank ? "share its memory" : "map rank %d's memory",
                        verdict->peer);
            zs_say(team,
                   "rank %d cannot %s (%.*s). Let UCX_TLS include sm, keep the ranks in one "
                   "container with room for shared memory, or run without zshard.",
                   rank, what.bytes, (int)sizeof verdict->why.text, verdict->why.text);
            return false;
        }
    }
    return true;
}

/* Their calls of zero elements would put the ranks out of step. */
static bool agree_on_empty_calls(const zs_team_t *team, const card_t *cards)
{
    for (int rank = 1; rank < team->ranks; rank++) {
        if (cards[rank].empty_calls != cards[0].empty_calls) {
            zs_say(team,
                   "only one of ranks 0 and %d has preloaded libzshard_empty.so. Preload it on "
                   "all, with mpirun -x.",
                   rank);
            return false;
        }
    }
    return true;
}

static void conclude(zs_team_t *team, bool reached)
{
    size_t allreduce_switch = SIZE_MAX;

    for (int rank = 0; rank < team->ranks; rank++) {
        if (reached) {
            allreduce_switch =
                zs_min(allreduce_switch, team->contact->cards[rank].allreduce_switch);
        } else {
            team->members[rank].board = NULL;
        }
    }
    /* No two live teams share a first rank and a board. */
    if (reached) {
        team->key = zs_buffer_digest(zs_buffer_of(team->contact->cards), sizeof(card_t)).low;
    }
    zs_contact_destroy(team);
    zs_lock(&team->lock);
    team->whole_limit = zs_allreduce_whole_limit(team->ranks, allreduce_switch);
    atomic_store_explicit(&team->state, reached ? ZS_TEAM_READY : ZS_TEAM_UNREACHABLE,
                          memory_order_release);
    zs_unlock(&team->lock);
}

static void give_up(zs_team_t *team)
{
    zs_say(team, "cannot exchange addresses with the other ranks: out of memory, or Open MPI's "
                 "point-to-point layer failed.");
    /* Messages may still arrive in the contact, so it is never freed. */
    team->contact = NULL;
    conclude(team, false);
}

static void exchange(zs_team_t *team, int step, void *all, size_t bytes)
{
    team->contact->step = step;
    team->contact->exchange = team->engine->runtime.exchange_start(team->comm, step, all, bytes);
    if (!team->contact->exchange) {
        give_up(team);
    }
}

static void begin(zs_team_t *team)
{
    size_t per_rank = sizeof(card_t) + sizeof(verdict_t);
    contact_t *contact = calloc(1, sizeof *contact + (size_t)team->ranks * per_rank);

    team->contact = contact;
    if (!contact) {
        give_up(team);
        return;
    }
    contact->verdicts = (verdict_t *)(contact->cards + team->ranks);
    verdict_t *verdict = &contact->verdicts[team->rank];
    verdict->peer = team->rank;
    verdict->failed = !write_card(team, &contact->cards[team->rank], &verdict->why);
    exchange(team, 0, contact->cards, sizeof(card_t));
}

static bool step(zs_team_t *team)
{
    contact_t *contact = team->contact;

    if (!contact) {
        begin(team);
        return true;
    }
    zs_exchange_state_t state = team->engine->runtime.exchange_test(contact->exchange);
    if (state == ZS_EXCHANGE_FAILED) {
        give_up(team);
    } else if (state == ZS_EXCHANGE_DONE && contact->step == 0) {
        map_members(team, contact->cards, &contact->verdicts[team->rank]);
        exchange(team, 1, contact->verdicts, sizeof(verdict_t));
    } else if (state == ZS_EXCHANGE_DONE) {
        bool reached =
            read_verdicts(team, contact->verdicts) && agree_on_empty_calls(team, contact->cards);
        /* Every rank knows that it failed, so none will read the board. */
        if (!reached && team->board) {
            zs_block_give_back(team->board);
            team->board = NULL;
        }
        conclude(team, reached);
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
    for (int rank = 0; team->contact && rank < team->ranks; rank++) {
        any |= awaited[rank] = rank != team->rank &&
                               team->engine->runtime.exchange_awaits(team->contact->exchange, rank);
    }
    team->making_contact = false;
    return any;
}

void zs_contact_destroy(zs_team_t *team)
{
    free(team->contact);
    team->contact = NULL;
}
