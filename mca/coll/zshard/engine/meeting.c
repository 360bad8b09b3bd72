/* Copies headers out of the slots. */
#include "engine/meeting.h"

#include <stdlib.h>

zs_meeting_t *zs_meeting_create(zs_team_t *team)
{
    size_t ranks = (size_t)team->ranks;
    zs_meeting_t *meeting = team->spare_meeting;

    team->spare_meeting = NULL;
    if (!meeting) {
        meeting = malloc(sizeof *meeting + ranks * (sizeof(zs_guest_t) + 4 * sizeof(void *)));
    }
    if (!meeting) {
        return NULL;
    }
    void **arrays = (void **)(meeting->guests + ranks);
    meeting->call = meeting->held = NULL;
    meeting->arrived = 0;
    meeting->phase = ZS_MEETING_NEW;
    meeting->has_turn = false;
    meeting->status = ZS_OK;
    meeting->signatures = (const zs_signature_t **)arrays;
    meeting->pipeline.pipes = (zs_pipe_t **)(arrays + ranks);
    meeting->pipeline.wholes = (const char **)(arrays + 2 * ranks);
    meeting->pipeline.pieces = (const void **)(arrays + 3 * ranks);
    meeting->pipeline.scratch = NULL;
    for (size_t rank = 0; rank < ranks; rank++) {
        meeting->guests[rank].arrived = false;
        meeting->guests[rank].body = NULL;
        meeting->signatures[rank] = &meeting->guests[rank].header.signature;
    }
    return meeting;
}

zs_meeting_t *zs_meeting_find(zs_team_t *team, uint64_t id)
{
    zs_entry_t *entry = zs_table_find(&team->meetings, id, NULL);

    if (entry) {
        return ZS_CONTAINER(entry, zs_meeting_t, entry);
    }
    zs_meeting_t *meeting = zs_meeting_create(team);
    if (meeting) {
        zs_table_add(&team->meetings, &meeting->entry, id);
    }
    return meeting;
}

bool zs_meeting_add(zs_team_t *team, zs_meeting_t *meeting, int rank, uint64_t index)
{
    zs_board_t *board = team->members[rank].board;
    const zs_header_t *header = &board->slots[index % ZS_SLOTS].header;
    const zs_signature_t *signature = &header->signature;
    zs_guest_t *guest = &meeting->guests[rank];
    bool is_inline = signature->offer & ZS_OFFER_INLINE;

    /* Past a slot's size, inline can only mean empty. */
    if (is_inline && signature->bytes > ZS_HEADER_PAYLOAD && signature->bytes <= ZS_SLOT_PAYLOAD) {
        guest->body = malloc(signature->bytes);
        if (!guest->body) {
            return false;
        }
        memcpy(guest->body, zs_board_payload(board, index, signature->bytes), signature->bytes);
    }
    /* Most headers end within the ticket's cache line, and fetching the next takes time. */
    if (is_inline || signature->offer & (ZS_OFFER_DIGESTS | ZS_OFFER_REFUSAL)) {
        guest->header = *header;
    } else {
        memcpy(&guest->header, header, offsetof(zs_header_t, input));
    }
    guest->arrived = true;
    meeting->arrived++;
    return true;
}

void zs_meeting_release(zs_team_t *team, zs_meeting_t *meeting)
{
    for (int rank = 0; rank < team->ranks; rank++) {
        if (meeting->guests[rank].body) {
            free(meeting->guests[rank].body);
        }
    }
    if (team->spare_meeting) {
        free(meeting);
    } else {
        team->spare_meeting = meeting;
    }
}

void zs_meeting_audit(zs_team_t *team, zs_meeting_t *meeting)
{
    int root = (int)meeting->signatures[team->rank]->shape;

    /* Only ranks that disagreed can have named a block that this rank has not yet left. */
    if (zs_signatures_judge(team, meeting->guests[team->rank].header.id, meeting->signatures) !=
        ZS_OK) {
        for (int rank = 0; rank < team->ranks; rank++) {
            const zs_header_t *header = &meeting->guests[rank].header;
            if (rank != root && header->signature.offer & ZS_OFFER_WHOLE) {
                zs_tl_error_t ignored;
                char *data = zs_block_open(team->members[rank].peer, header->whole, &ignored);
                if (data) {
                    zs_block_leave(data, team->rank);
                }
            }
        }
    }
    zs_meeting_release(team, meeting);
}
