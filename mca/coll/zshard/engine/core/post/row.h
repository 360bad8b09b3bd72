/*
 * How the small path reads a row of headers: see small.h. All here needs the team's lock.
 *
 * Inputs are in the slots, or else `is_eager` in blocks. That is a constant wherever it is used.
 */
#ifndef ZS_ENGINE_CORE_POST_ROW_H
#define ZS_ENGINE_CORE_POST_ROW_H

#include "engine/guard/repeat.h"
#include "engine/match/publish.h"
#include "engine/run/follow.h"

enum {
    ZS_SMALL_SPINS = 256,
    /* A post never waits. It only looks again for as long as handing over would take. */
    ZS_SMALL_POST_SPINS = 12,
    ZS_EAGER_POST_SPINS = 24,
    ZS_EAGER_BYTES_A_SPIN = 4096,
    /* Headers this old have mostly been written, so looking takes no line from its writer. */
    ZS_SMALL_AUDIT_LAG = 3,
    /* The team's lock is held all the way, and other threads' progress may be waiting for it. */
    ZS_MOST_BYTES_UNDER_LOCK = 1 << 20
};

static inline bool zs_small_is_alike(const zs_header_t *header, uint64_t id,
                                     zs_signature_t signature, unsigned offer)
{
    signature = zs_signature_offering(signature, offer);
    return header->id == id && zs_signatures_identical(&header->signature, &signature);
}

/* The same for blocks, whose sizes and offers are each rank's own. */
static inline bool zs_small_is_alike_but_sizes(const zs_header_t *header, uint64_t id,
                                               zs_signature_t signature)
{
    return header->id == id && header->signature.types == signature.types &&
           zs_signature_offering(header->signature, 0).fields ==
               zs_signature_offering(signature, 0).fields;
}

static inline void zs_small_pass_row(zs_team_t *team)
{
    team->seen = 0;
    atomic_store_explicit(&zs_own_control(team)->read_of_all, ++team->checked,
                          memory_order_release);
}

/* Checks the oldest call that this rank left early, if its headers are there and alike. */
static inline bool zs_small_audit(zs_team_t *team)
{
    const zs_header_t *own = zs_control_header(zs_own_control(team), team->checked);
    bool exchanges = zs_exchanges_blocks(zs_signature_traits(&own->signature));
    bool is_eager = own->signature.bytes > ZS_SLOT_PAYLOAD;
    uint32_t balance = 0;

    for (int rank = 0; rank < team->ranks; rank++) {
        const zs_header_t *header = zs_control_header(team->members[rank].control, team->checked);
        bool has_block = is_eager && (uint32_t)rank == own->signature.root;

        if (!header ||
            (exchanges ? !zs_small_is_alike_but_sizes(header, own->id, own->signature) ||
                             !zs_offer_is_inline(header->signature.offer)
                       : !zs_small_is_alike(header, own->id, own->signature,
                                            has_block ? ZS_OFFER_WHOLE : ZS_OFFER_INLINE))) {
            return false;
        }
        balance += exchanges ? header->signature.sizes : 0;
    }
    if (balance == 0) {
        zs_small_pass_row(team);
    }
    return balance == 0;
}

/* For a call that leaves early. */
static inline void zs_small_audit_oldest(zs_team_t *team)
{
    if (team->served - team->checked >= ZS_SMALL_AUDIT_LAG) {
        zs_small_audit(team);
    }
}

/* Once all have come to a call, the headers of those that this rank left are there too. */
static inline bool zs_small_audit_all(zs_team_t *team)
{
    while (team->checked < team->served) {
        if (!zs_small_audit(team)) {
            return false;
        }
    }
    return true;
}

static inline void zs_small_mark_served(zs_team_t *team, bool leaves_early)
{
    team->owners[team->served++ % ZS_SLOTS] = NULL;
    if (!leaves_early) {
        zs_small_pass_row(team);
    }
}

static inline const zs_header_t *zs_small_await_header(const zs_team_t *team, int rank, int *spins)
{
    const zs_header_t *header;

    while (!(header = zs_control_header(team->members[rank].control, team->served)) &&
           --*spins >= 0) {
        zs_pause();
    }
    return header;
}

/* Leaves the rank's input in `team->inputs`. */
static inline bool zs_small_await(const zs_call_t *call, zs_signature_t signature, int rank,
                                  int *spins, bool is_eager)
{
    zs_team_t *team = call->team;
    zs_control_t *control = team->members[rank].control;
    bool has_block = is_eager && zs_task_input_bytes(&call->task, rank) > 0;
    zs_tl_error_t ignored; /* the general path meets it again */

    team->inputs[rank] =
        is_eager ? NULL : zs_control_payload(control, team->served, signature.bytes);

    const zs_header_t *header = zs_small_await_header(team, rank, spins);

    if (!header || !zs_small_is_alike(header, call->id, signature,
                                      has_block ? ZS_OFFER_WHOLE : ZS_OFFER_INLINE)) {
        return false;
    }
    if (has_block) {
        team->inputs[rank] = zs_block_open(team->members[rank].peer, header->whole, &ignored);
    }
    return !has_block || team->inputs[rank];
}

/* If the ranks agree. The first and last blocks need no table, which lies in another cache line. */
static inline size_t zs_small_block_start(const zs_call_t *call, const zs_header_t *header,
                                          int sender)
{
    const zs_team_t *team = call->team;
    size_t bytes = zs_task_received_from(&call->task, sender).bytes;

    if (team->rank == 0 || team->rank == team->ranks - 1) {
        return team->rank == 0 ? 0
                               : header->signature.bytes - zs_min(bytes, header->signature.bytes);
    }
    return zs_task_start_at_sender(
        &call->task, sender,
        zs_control_table_if_any(team->members[sender].control, team->served, team->ranks));
}

/* Leaves the rank's block for this one in `team->inputs`, and adds its part of the balance. */
static inline bool zs_small_await_block(const zs_call_t *call, zs_signature_t signature, int rank,
                                        int *spins, uint32_t *balance)
{
    zs_team_t *team = call->team;
    const zs_member_t *member = &team->members[rank];
    const zs_header_t *header = zs_small_await_header(team, rank, spins);
    const char *input = NULL;
    zs_tl_error_t ignored; /* the general path meets it again */

    if (!header || !zs_small_is_alike_but_sizes(header, call->id, signature) ||
        (header->signature.offer & ZS_OFFER_TABLE && !zs_table_fits_slot(team->ranks, 0))) {
        return false;
    }
    if (zs_offer_is_inline(header->signature.offer)) {
        input = zs_control_payload(member->control, team->served, header->signature.bytes);
    } else if ((header->signature.offer & ~ZS_OFFER_TABLE) == ZS_OFFER_WHOLE) {
        input = zs_block_open(member->peer, header->whole, &ignored);
    }
    if (input) {
        *balance += header->signature.sizes;
        team->inputs[rank] = input + zs_small_block_start(call, header, rank);
    }
    return input != NULL;
}

static inline void zs_small_find_own(const zs_call_t *call, zs_signature_t signature, bool is_eager)
{
    zs_team_t *team = call->team;
    const zs_task_t *task = &call->task;
    const char *in_slot =
        zs_control_payload(team->members[task->rank].control, team->served, signature.bytes);

    team->inputs[task->rank] =
        zs_call_own_input(call, is_eager && call->whole ? call->whole->data : in_slot) +
        (zs_task_exchanges(task) ? zs_task_sent_to(task, task->rank).start : 0);
}

static inline bool zs_small_await_all(const zs_call_t *call, zs_signature_t signature, int *spins,
                                      bool is_eager)
{
    zs_team_t *team = call->team;
    const zs_task_t *task = &call->task;
    bool exchanges = zs_task_exchanges(task);
    uint32_t balance = exchanges ? signature.sizes : 0;

    zs_small_find_own(call, signature, is_eager);
    for (int rank = zs_next_rank(task->rank, task->ranks); rank != task->rank;
         rank = zs_next_rank(rank, task->ranks)) {
        if (exchanges ? !zs_small_await_block(call, signature, rank, spins, &balance)
                      : !zs_small_await(call, signature, rank, spins, is_eager)) {
            return false;
        }
    }
    return zs_small_audit_all(team) && balance == 0;
}

/* The algorithm has spoiled `team->inputs`, so the blocks are found again. */
static inline void zs_small_leave_blocks(const zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_tl_error_t ignored; /* each is mapped by now */

    for (int rank = 0; rank < team->ranks; rank++) {
        const zs_member_t *member = &team->members[rank];
        const zs_header_t *header = &member->control->slots[team->served % ZS_SLOTS].header;

        if (rank != team->rank &&
            (zs_task_exchanges(&call->task) ? header->signature.offer & ZS_OFFER_WHOLE
                                            : zs_task_input_bytes(&call->task, rank) > 0)) {
            zs_block_leave(zs_block_open(member->peer, header->whole, &ignored), team->local_rank);
        }
    }
    if (call->whole) {
        zs_block_leave(call->whole->data, team->local_rank);
        zs_team_retire(team, call->whole);
    }
}

static inline int zs_small_spins(const zs_call_t *call, bool is_eager)
{
    int for_post = is_eager ? ZS_EAGER_POST_SPINS +
                                  (int)(zs_task_largest_input(&call->task) / ZS_EAGER_BYTES_A_SPIN)
                            : ZS_SMALL_POST_SPINS;

    if (call->team->engine->crowded) {
        return 0;
    }
    return call->form == ZS_BLOCKING ? ZS_SMALL_SPINS : for_post;
}

/* If it gives up, the general path copies all again. */
static inline bool zs_small_follow_root(const zs_call_t *call, int spins)
{
    const zs_task_t *task = &call->task;
    size_t bytes = zs_task_output_bytes(task);
    int idle = 0;

    for (size_t taken = 0; taken < bytes;) {
        if (zs_follow(task, call->team->inputs[task->root], bytes, &taken)) {
            idle = 0;
        } else if (++idle > spins) {
            return false;
        } else {
            zs_pause();
        }
    }
    return true;
}

/* The call's header, with this signature, is the last one published. False to hand over. */
static inline bool zs_small_finish(zs_call_t *call, const zs_algorithm_t *algorithm,
                                   zs_signature_t signature, bool is_eager)
{
    zs_team_t *team = call->team;
    const zs_task_t *task = &call->task;
    bool is_sender = !is_eager && zs_call_may_leave(call);
    bool leaves_early = (is_sender || zs_task_is_from_root(task)) && team->out_of_order == 0;
    int spins = zs_small_spins(call, is_eager);

    if (leaves_early) {
        zs_small_audit_oldest(team);
    }
    if (!leaves_early) {
        if (!zs_small_await_all(call, signature, &spins, is_eager)) {
            return false;
        }
    } else if (is_sender) {
        zs_small_find_own(call, signature, false);
        team->left_until = team->served + 1;
    } else if (task->rank != task->root &&
               !zs_small_await(call, signature, task->root, &spins, is_eager)) {
        return false;
    }
    if (!is_eager || !zs_task_is_from_root(task) || task->bytes <= ZS_FILLED_PIECE) {
        algorithm->at_once(task, team->inputs, task->bytes);
    } else if (!zs_small_follow_root(call, zs_small_spins(call, true))) {
        return false;
    }
    if (is_eager || (zs_task_exchanges(task) && !leaves_early)) {
        zs_small_leave_blocks(call);
    }
    zs_small_mark_served(team, leaves_early);
    return true;
}

#endif
