/*
 * engine/ runs a call's life. This is the straight line for a small call on a team with
 * nothing else in flight, where all overhead must fit in tens of nanoseconds. It writes the same
 * header as any call, and accepts only headers that are exactly like its own. At anything else,
 * or a long wait, the general path takes over from there.
 */
#ifndef ZS_ENGINE_SMALL_H
#define ZS_ENGINE_SMALL_H

#include "engine/team.h"

enum {
    ZS_SMALL_SPINS = 256,
    /* A post never waits. It only looks again for as long as handing over would take. */
    ZS_SMALL_POST_SPINS = 4,
    /* Headers this old have mostly been written, so looking does not take a line from its writer.
     */
    ZS_SMALL_AUDIT_LAG = 3
};

/* Needs the lock, like all here. */
static inline bool zs_small_applies(const zs_call_t *call)
{
    zs_team_t *team = call->team;
    bool may_leave_early = call->task.collective == ZS_BCAST && team->out_of_order == 0 &&
                           team->published - team->checked < ZS_MOST_UNCHECKED;

    return team->unfinished == 0 && !team->hosts && team->gathers.count == 0 && !team->crossed &&
           (team->checked == team->published || may_leave_early) && zs_team_is_ready(team) &&
           call->fault == ZS_OK && !call->uses_device && !call->task.reduction.user &&
           zs_call_is_small(call) && zs_team_has_slot(team);
}

static inline bool zs_small_is_alike(const zs_header_t *header, uint64_t id,
                                     const zs_signature_t *signature)
{
    return header->id == id && zs_signatures_identical(&header->signature, signature);
}

static inline void zs_small_pass_row(zs_team_t *team)
{
    team->seen = 0;
    atomic_store_explicit(&team->members[team->rank].board->read_of_all, ++team->checked,
                          memory_order_release);
}

/* Checks the oldest broadcast that this rank left early, if its headers are there and alike. */
static inline void zs_small_audit(zs_team_t *team)
{
    const zs_header_t *own = zs_board_header(team->members[team->rank].board, team->checked);

    for (int rank = 0; rank < team->ranks; rank++) {
        const zs_header_t *header = zs_board_header(team->members[rank].board, team->checked);
        if (!header || !zs_small_is_alike(header, own->id, &own->signature) ||
            header->signature.offer != ZS_OFFER_INLINE) {
            return;
        }
    }
    zs_small_pass_row(team);
}

static inline bool zs_small_await(const zs_call_t *call, const zs_signature_t *signature, int rank,
                                  int *spins)
{
    zs_team_t *team = call->team;
    zs_board_t *board = team->members[rank].board;
    const zs_header_t *header;

    while (!(header = zs_board_header(board, team->served))) {
        if (--*spins < 0) {
            return false;
        }
        zs_pause();
    }
    team->inputs[rank] = zs_board_payload(board, team->served, signature->bytes);
    return zs_small_is_alike(header, call->id, signature);
}

/* The call's header, with this signature, is the last one published. False to hand over. */
static inline bool zs_small_finish(zs_call_t *call, const zs_signature_t *signature)
{
    zs_team_t *team = call->team;
    const zs_task_t *task = &call->task;
    bool leaves_early = task->collective == ZS_BCAST && team->out_of_order == 0;
    int spins = call->form == ZS_BLOCKING ? ZS_SMALL_SPINS : ZS_SMALL_POST_SPINS;

    if (team->engine->crowded) {
        spins = 0;
    }

    if (leaves_early) {
        if (team->served - team->checked >= ZS_SMALL_AUDIT_LAG) {
            zs_small_audit(team);
        }
        if (task->rank != task->root && !zs_small_await(call, signature, task->root, &spins)) {
            return false;
        }
    } else {
        for (int rank = zs_next_rank(task->rank, task->ranks); rank != task->rank;
             rank = zs_next_rank(rank, task->ranks)) {
            if (!zs_small_await(call, signature, rank, &spins)) {
                return false;
            }
        }
        team->inputs[task->rank] =
            zs_call_own_input(call, zs_board_payload(team->members[task->rank].board, team->served,
                                                     signature->bytes));
    }
    zs_call_algorithm(call)->direct(task, team->inputs, task->bytes);
    team->owners[team->served++ % ZS_SLOTS] = NULL;
    if (!leaves_early) {
        zs_small_pass_row(team);
    }
    return true;
}

#endif
