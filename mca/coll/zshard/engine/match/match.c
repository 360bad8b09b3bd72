/*
 * Finds the other ranks' headers for this rank's calls.
 *
 * Nearly always all ranks write their headers in the same order, so that a call's headers form a
 * row: the same slot on every control block. Rows are read where they lie. Persistent requests and
 * held calls can cross that order. Then every header is copied to its call's match as it comes,
 * which frees the slot for the one that is needed, until no match lacks a header and the rows are
 * back.
 */
#include "engine/match/match.h"

#include "engine/guard/guard.h"

static bool is_inline(const zs_signature_t *signature)
{
    return signature->offer == ZS_OFFER_INLINE;
}

/* Anything that takes long, or runs a user's code, must not do so under the team's lock. */
static bool can_serve_from_slots(const zs_call_t *call)
{
    return !call->team->terms.hosts && !call->device.is_used && !call->task.reduction.user &&
           !call->task.repeat && !call->whole && !call->pipe;
}

/* A broadcast needs only its root's header, if the root's data is all there. */
static zs_call_t *leave_early(zs_team_t *team)
{
    uint64_t index = team->served;
    zs_call_t *call = team->owners[index % ZS_SLOTS];
    int root = call->task.root;

    if (!zs_task_is_from_root(&call->task) || team->terms.hosts || team->out_of_order > 0 ||
        index - team->checked >= ZS_MOST_UNCHECKED) {
        return NULL;
    }
    zs_control_t *control = team->members[root].control;
    const zs_header_t *header = zs_control_header(control, index);
    const zs_header_t *own = &zs_own_control(team)->slots[index % ZS_SLOTS].header;
    if (!header || header->id != own->id ||
        !zs_signatures_agree(&header->signature, &own->signature) ||
        !zs_offer_is_open(header->signature.offer)) {
        return NULL;
    }
    if (is_inline(&header->signature) && can_serve_from_slots(call)) {
        team->inputs[root] = zs_control_payload(control, index, header->signature.bytes);
        team->signatures[root] = &header->signature;
        call->status = ZS_OK;
    } else {
        zs_match_t *match = zs_match_create(team);
        if (!match) {
            return NULL;
        }
        if (!zs_match_add(team, match, root, index)) {
            zs_match_release(team, match);
            return NULL;
        }
        call->match = match;
    }
    team->owners[index % ZS_SLOTS] = NULL;
    team->served++;
    return call;
}

/* False without memory, and then nothing has changed. */
static bool copy_row(zs_team_t *team, zs_call_t *call)
{
    zs_match_t *match = zs_match_create(team);

    for (int local_rank = 0; match && local_rank < team->local_size; local_rank++) {
        if (!zs_match_add(team, match, local_rank, team->checked)) {
            zs_match_release(team, match);
            return false;
        }
    }
    if (match && call) {
        call->match = match;
    } else if (match) {
        zs_match_audit(team, match);
    }
    return match != NULL;
}

/* The row is complete. Its call is NULL if this rank has left it early. */
static bool take_row(zs_team_t *team, zs_call_t *call)
{
    uint64_t index = team->checked;
    bool all_inline = true;

    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        zs_control_t *control = team->members[local_rank].control;
        const zs_signature_t *signature = &control->slots[index % ZS_SLOTS].header.signature;
        team->signatures[local_rank] = signature;
        team->inputs[local_rank] = zs_control_payload(control, index, signature->bytes);
        all_inline &= is_inline(signature);
    }
    if (!all_inline || (call && !can_serve_from_slots(call))) {
        return copy_row(team, call);
    }
    zs_status_t status = zs_signatures_judge(
        team, zs_own_control(team)->slots[index % ZS_SLOTS].header.id, team->signatures);
    if (call) {
        call->status = status;
        team->inputs[team->local_rank] = zs_call_own_input(call, team->inputs[team->local_rank]);
    }
    return true;
}

/* Whether the next row is complete. Notes if it is crossed instead. */
static bool row_is_complete(zs_team_t *team)
{
    uint64_t id = zs_own_control(team)->slots[team->checked % ZS_SLOTS].header.id;

    /* While one rank has no unread header, no call can be complete, so there is no more to see. */
    for (; team->seen < team->local_size; team->seen++) {
        const zs_header_t *header =
            zs_control_header(team->members[team->seen].control, team->checked);
        if (!header || header->id != id) {
            team->crossed = header != NULL;
            return false;
        }
    }
    return true;
}

static zs_call_t *match_rows(zs_team_t *team, bool thorough, bool *moved)
{
    for (;; *moved = true) {
        /* Only now, since the last call has been served from its row. */
        if (atomic_load_explicit(&zs_own_control(team)->read_of_all, memory_order_relaxed) <
            team->checked) {
            atomic_store_explicit(&zs_own_control(team)->read_of_all, team->checked,
                                  memory_order_release);
        }
        bool is_awaited = team->served < team->published;
        zs_call_t *call = is_awaited ? leave_early(team) : NULL;
        if (call) {
            return call;
        }
        call = team->owners[team->checked % ZS_SLOTS];
        if (team->checked == team->published || !(thorough || is_awaited) ||
            !row_is_complete(team) || !take_row(team, call)) {
            return NULL;
        }
        team->seen = 0;
        team->checked++;
        team->served = zs_max(team->served, team->checked);
        if (call) {
            return call;
        }
    }
}

/* Moves a rank's next header, if it has one, to its match. */
static bool collect(zs_team_t *team, int local_rank, zs_call_t **matched)
{
    zs_member_t *member = &team->members[local_rank];
    const zs_header_t *header = zs_control_header(member->control, member->read);

    if (!header) {
        return false;
    }
    zs_match_t *match = zs_match_find(team, header->id);
    if (!match || !zs_match_add(team, match, local_rank, member->read)) {
        return false;
    }
    if (local_rank == team->local_rank) {
        match->call = team->owners[member->read % ZS_SLOTS];
    } else if (match->held) {
        zs_guard_contest(&team->engine->guard, match->held);
    }
    atomic_store_explicit(&zs_own_control(team)->read_of[local_rank], ++member->read,
                          memory_order_release);
    if (match->arrived == team->local_size) {
        zs_table_remove(&team->matches, &match->entry);
        if (match->call) {
            *matched = match->call;
            match->call->match = match;
        } else {
            zs_match_audit(team, match);
        }
    }
    return true;
}

static zs_call_t *match_crossed(zs_team_t *team, bool *moved)
{
    zs_call_t *call = NULL;

    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        team->members[local_rank].read = zs_max(team->members[local_rank].read, team->checked);
        while (collect(team, local_rank, &call)) {
            *moved = true;
            if (call) {
                return call;
            }
        }
    }
    /* With every match complete, equally many headers have been read of each rank. */
    if (team->matches.count == 0) {
        team->crossed = false;
        team->seen = 0;
        team->checked = team->members[team->local_rank].read;
        team->served = zs_max(team->served, team->checked);
    }
    return NULL;
}

zs_call_t *zs_match_next(zs_team_t *team, bool thorough, bool *moved)
{
    zs_call_t *call = team->crossed ? NULL : match_rows(team, thorough, moved);

    return !call && team->crossed ? match_crossed(team, moved) : call;
}
