/*
 * The small path is for a call on a team with nothing else in flight, where all overhead must fit
 * in tens of nanoseconds. It writes the same header as any call, and accepts only headers that are
 * exactly as it expects. At anything else, or a long wait, the general path takes over from there.
 *
 * Inputs are in the slots, or else `is_eager` in blocks. That is a constant wherever it is used.
 */
#ifndef ZS_ENGINE_CORE_SMALL_H
#define ZS_ENGINE_CORE_SMALL_H

#include "engine/guard/repeat.h"
#include "engine/match/publish.h"

enum {
    ZS_SMALL_SPINS = 256,
    /* A post never waits. It only looks again for as long as handing over would take. */
    ZS_SMALL_POST_SPINS = 4,
    ZS_EAGER_POST_SPINS = 24,
    ZS_EAGER_BYTES_A_SPIN = 4096,
    /* Headers this old have mostly been written, so looking takes no line from its writer. */
    ZS_SMALL_AUDIT_LAG = 3
};

/* Whether it does for a call that is small enough. Needs the lock, like all here. */
static inline bool zs_small_applies(const zs_call_t *call)
{
    zs_team_t *team = call->team;
    bool may_leave_early = zs_task_is_from_root(&call->task) && team->out_of_order == 0 &&
                           team->published - team->checked < ZS_MOST_UNCHECKED;

    return team->unfinished == 0 && !team->terms.hosts && !team->crossed &&
           (team->checked == team->published || may_leave_early) && zs_team_is_ready(team) &&
           call->fault == ZS_OK && !call->device.is_used && !call->task.reduction.user &&
           zs_team_has_slot(team) &&
           (team->gathers.count == 0 || !zs_task_gathers(&call->task) || !zs_repeat_find(call));
}

static inline bool zs_small_is_alike(const zs_header_t *header, uint64_t id,
                                     zs_signature_t signature, unsigned offer)
{
    signature = zs_signature_offering(signature, offer);
    return header->id == id && zs_signatures_identical(&header->signature, &signature);
}

static inline void zs_small_pass_row(zs_team_t *team)
{
    team->seen = 0;
    atomic_store_explicit(&zs_own_control(team)->read_of_all, ++team->checked,
                          memory_order_release);
}

/* Checks the oldest broadcast that this rank left early, if its headers are there and alike. */
static inline void zs_small_audit(zs_team_t *team)
{
    const zs_header_t *own = zs_control_header(zs_own_control(team), team->checked);
    bool is_eager = own->signature.bytes > ZS_SLOT_PAYLOAD;

    for (int rank = 0; rank < team->ranks; rank++) {
        const zs_header_t *header = zs_control_header(team->members[rank].control, team->checked);
        bool has_block = is_eager && (uint32_t)rank == own->signature.root;
        if (!header || !zs_small_is_alike(header, own->id, own->signature,
                                          has_block ? ZS_OFFER_WHOLE : ZS_OFFER_INLINE)) {
            return;
        }
    }
    zs_small_pass_row(team);
}

/* Leaves the rank's input in `team->inputs`. */
static inline bool zs_small_await(const zs_call_t *call, zs_signature_t signature, int rank,
                                  int *spins, bool is_eager)
{
    zs_team_t *team = call->team;
    zs_control_t *control = team->members[rank].control;
    bool has_block = is_eager && zs_task_input_bytes(&call->task, rank) > 0;
    const zs_header_t *header;
    zs_tl_error_t ignored; /* the general path meets it again */

    team->inputs[rank] =
        is_eager ? NULL : zs_control_payload(control, team->served, signature.bytes);
    while (!(header = zs_control_header(control, team->served))) {
        if (--*spins < 0) {
            return false;
        }
        zs_pause();
    }
    if (!zs_small_is_alike(header, call->id, signature,
                           has_block ? ZS_OFFER_WHOLE : ZS_OFFER_INLINE)) {
        return false;
    }
    if (has_block) {
        team->inputs[rank] = zs_block_open(team->members[rank].peer, header->whole, &ignored);
    }
    return !has_block || team->inputs[rank];
}

/* The algorithm has spoiled `team->inputs`, so the blocks are found again. */
static inline void zs_small_leave_blocks(const zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_tl_error_t ignored; /* each is mapped by now */

    for (int rank = 0; rank < team->ranks; rank++) {
        const zs_member_t *member = &team->members[rank];
        if (rank != team->rank && zs_task_input_bytes(&call->task, rank) > 0) {
            zs_ref_t block = member->control->slots[team->served % ZS_SLOTS].header.whole;
            zs_block_leave(zs_block_open(member->peer, block, &ignored), team->local_rank);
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

/* The call's header, with this signature, is the last one published. False to hand over. */
static inline bool zs_small_finish(zs_call_t *call, const zs_algorithm_t *algorithm,
                                   zs_signature_t signature, bool is_eager)
{
    zs_team_t *team = call->team;
    const zs_task_t *task = &call->task;
    bool leaves_early = zs_task_is_from_root(task) && team->out_of_order == 0;
    int spins = zs_small_spins(call, is_eager);

    if (leaves_early) {
        if (team->served - team->checked >= ZS_SMALL_AUDIT_LAG) {
            zs_small_audit(team);
        }
        if (task->rank != task->root &&
            !zs_small_await(call, signature, task->root, &spins, is_eager)) {
            return false;
        }
    } else {
        const char *in_slot =
            zs_control_payload(team->members[task->rank].control, team->served, signature.bytes);
        team->inputs[task->rank] =
            zs_call_own_input(call, is_eager && call->whole ? call->whole->data : in_slot);
        for (int rank = zs_next_rank(task->rank, task->ranks); rank != task->rank;
             rank = zs_next_rank(rank, task->ranks)) {
            if (!zs_small_await(call, signature, rank, &spins, is_eager)) {
                return false;
            }
        }
    }
    algorithm->at_once(task, team->inputs, task->bytes);
    if (is_eager) {
        zs_small_leave_blocks(call);
    }
    team->owners[team->served++ % ZS_SLOTS] = NULL;
    if (!leaves_early) {
        zs_small_pass_row(team);
    }
    return true;
}

#endif
