/*
 * Finds the other ranks' headers for this rank's calls.
 *
 * Nearly always all ranks write their headers in the same order, so that a call's headers form a
 * row: the same slot on every board. Rows are read where they lie. Persistent requests and held
 * calls can cross that order. Then every header is copied to its call's meeting as it comes, which
 * frees the slot for the one that is needed, until no meeting lacks a header and the rows are back.
 */
#include "engine/meeting.h"

static zs_board_t *own_board(const zs_team_t *team)
{
    return team->members[team->seat].board;
}

static bool is_inline(const zs_signature_t *signature)
{
    return signature->offer == ZS_OFFER_INLINE;
}

/* Anything that takes long, or runs a user's code, must not do so under the team's lock. */
static bool can_serve_from_slots(const zs_call_t *call)
{
    return !call->team->hosts && !call->uses_device && !call->task.reduction.user &&
           !call->repeat && !call->whole && !call->pipe;
}

/* `team->inputs` are the slots' payloads. */
static void serve_from_slots(zs_call_t *call, size_t bytes, zs_list_t *ended)
{
    zs_call_algorithm(call)->direct(&call->task, call->team->inputs, bytes);
    zs_call_end(call, zs_call_settle(call, bytes), ended);
}

static void start_meeting(zs_call_t *call, zs_meeting_t *meeting)
{
    call->meeting = meeting;
    zs_call_wake(call);
}

/* A broadcast needs only its root's header, if the root's data is all there. */
static bool leave_early(zs_team_t *team, zs_list_t *ended)
{
    uint64_t index = team->served;
    zs_call_t *call = team->owners[index % ZS_SLOTS];
    int root = call->task.root;

    if (call->task.collective != ZS_BCAST || team->hosts || team->out_of_order > 0 ||
        index - team->checked >= ZS_MOST_UNCHECKED) {
        return false;
    }
    zs_board_t *board = team->members[root].board;
    const zs_header_t *header = zs_board_header(board, index);
    const zs_header_t *own = &own_board(team)->slots[index % ZS_SLOTS].header;
    if (!header || header->id != own->id ||
        !zs_signatures_agree(&header->signature, &own->signature) ||
        !zs_offer_is_open(header->signature.offer)) {
        return false;
    }
    if (is_inline(&header->signature) && can_serve_from_slots(call)) {
        team->inputs[root] = zs_board_payload(board, index, header->signature.bytes);
        serve_from_slots(call, header->signature.bytes, ended);
    } else {
        zs_meeting_t *meeting = zs_meeting_create(team);
        if (!meeting) {
            return false;
        }
        if (!zs_meeting_add(team, meeting, root, index)) {
            zs_meeting_release(team, meeting);
            return false;
        }
        start_meeting(call, meeting);
    }
    team->owners[index % ZS_SLOTS] = NULL;
    team->served++;
    return true;
}

/* False without memory, and then nothing has changed. */
static bool copy_row(zs_team_t *team, zs_call_t *call)
{
    zs_meeting_t *meeting = zs_meeting_create(team);

    for (int seat = 0; meeting && seat < team->seats; seat++) {
        if (!zs_meeting_add(team, meeting, seat, team->checked)) {
            zs_meeting_release(team, meeting);
            return false;
        }
    }
    if (meeting && call) {
        start_meeting(call, meeting);
    } else if (meeting) {
        zs_meeting_audit(team, meeting);
    }
    return meeting != NULL;
}

/* The row is complete. Its call is NULL if this rank has left it early. */
static bool take_row(zs_team_t *team, zs_list_t *ended)
{
    uint64_t index = team->checked;
    zs_call_t *call = team->owners[index % ZS_SLOTS];
    bool all_inline = true;

    for (int seat = 0; seat < team->seats; seat++) {
        zs_board_t *board = team->members[seat].board;
        const zs_signature_t *signature = &board->slots[index % ZS_SLOTS].header.signature;
        team->signatures[seat] = signature;
        team->inputs[seat] = zs_board_payload(board, index, signature->bytes);
        all_inline &= is_inline(signature);
    }
    if (!all_inline || (call && !can_serve_from_slots(call))) {
        return copy_row(team, call);
    }
    zs_status_t status = zs_signatures_judge(
        team, own_board(team)->slots[index % ZS_SLOTS].header.id, team->signatures);
    if (call && status == ZS_OK) {
        const zs_task_t *task = &call->task;
        team->inputs[team->seat] = zs_call_own_input(call, team->inputs[team->seat]);
        serve_from_slots(
            call, task->collective == ZS_BCAST ? team->signatures[task->root]->bytes : task->bytes,
            ended);
    } else if (call) {
        zs_call_end(call, status, ended);
    }
    return true;
}

/* Whether the next row is complete. Notes if it is crossed instead. */
static bool row_is_complete(zs_team_t *team)
{
    uint64_t id = own_board(team)->slots[team->checked % ZS_SLOTS].header.id;

    /* While one rank has no unread header, no call can be complete, so there is no more to see. */
    for (; team->seen < team->seats; team->seen++) {
        const zs_header_t *header = zs_board_header(team->members[team->seen].board, team->checked);
        if (!header || header->id != id) {
            team->crossed = header != NULL;
            return false;
        }
    }
    return true;
}

static bool match_rows(zs_team_t *team, bool thorough, zs_list_t *ended)
{
    bool moved = false;

    for (;; moved = true) {
        if (team->served < team->published && leave_early(team, ended)) {
            continue;
        }
        bool wanted =
            team->checked < team->published && (thorough || team->served < team->published);
        if (!wanted || !row_is_complete(team) || !take_row(team, ended)) {
            return moved;
        }
        team->seen = 0;
        team->checked++;
        team->served = zs_max(team->served, team->checked);
        atomic_store_explicit(&own_board(team)->read_of_all, team->checked, memory_order_release);
    }
}

/* Moves a rank's next header, if it has one, to its meeting. */
static bool collect(zs_team_t *team, int seat)
{
    zs_member_t *member = &team->members[seat];
    const zs_header_t *header = zs_board_header(member->board, member->read);

    if (!header) {
        return false;
    }
    zs_meeting_t *meeting = zs_meeting_find(team, header->id);
    if (!meeting || !zs_meeting_add(team, meeting, seat, member->read)) {
        return false;
    }
    if (seat == team->seat) {
        meeting->call = team->owners[member->read % ZS_SLOTS];
    } else if (meeting->held) {
        zs_guard_contest(&team->engine->guard, meeting->held);
    }
    atomic_store_explicit(&own_board(team)->read_of[seat], ++member->read, memory_order_release);
    if (meeting->arrived == team->seats) {
        zs_table_remove(&team->meetings, &meeting->entry);
        if (meeting->call) {
            start_meeting(meeting->call, meeting);
        } else {
            zs_meeting_audit(team, meeting);
        }
    }
    return true;
}

static bool match_crossed(zs_team_t *team)
{
    bool moved = false;

    for (int seat = 0; seat < team->seats; seat++) {
        team->members[seat].read = zs_max(team->members[seat].read, team->checked);
        while (collect(team, seat)) {
            moved = true;
        }
    }
    /* With every meeting complete, equally many headers have been read of each rank. */
    if (team->meetings.count == 0) {
        team->crossed = false;
        team->seen = 0;
        team->checked = team->members[team->seat].read;
        team->served = zs_max(team->served, team->checked);
    }
    return moved;
}

bool zs_team_match(zs_team_t *team, bool thorough, zs_list_t *ended)
{
    bool moved = !team->crossed && match_rows(team, thorough, ended);

    return (team->crossed && match_crossed(team)) || moved;
}
