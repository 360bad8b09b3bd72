/* Copies headers out of the slots. */
#include "engine/meeting.h"

#include <stdlib.h>

#include "engine/message.h"

zs_meeting_t *zs_meeting_create(zs_team_t *team)
{
    /* Not `seats`, since a held call may need a meeting before contact has settled those. */
    size_t seats = (size_t)team->neighbours;
    zs_meeting_t *meeting = team->spare_meeting;

    team->spare_meeting = NULL;
    if (!meeting) {
        meeting = malloc(sizeof *meeting + seats * (sizeof(zs_guest_t) + 7 * sizeof(void *)) +
                         sizeof(void *));
    }
    if (!meeting) {
        zs_warn_of_memory(team);
        return NULL;
    }
    void **arrays = (void **)(meeting->guests + seats);
    meeting->call = meeting->held = NULL;
    meeting->arrived = 0;
    meeting->phase = ZS_MEETING_NEW;
    meeting->journey = NULL;
    meeting->status = ZS_OK;
    meeting->signatures = (const zs_signature_t **)arrays;
    meeting->pipeline.pipes = (zs_pipe_t **)(arrays + seats);
    meeting->pipeline.wholes = (const char **)(arrays + 2 * seats);
    meeting->pipeline.chunks = (char **)(arrays + 3 * seats);
    meeting->imports = (struct zs_import **)(arrays + 4 * seats);
    meeting->pipeline.pieces = (const void **)(arrays + 6 * seats);
    meeting->pipeline.device = NULL;
    meeting->closes = meeting->may_stay = false;
    meeting->pipeline.scratch = NULL;
    for (size_t seat = 0; seat < seats; seat++) {
        meeting->guests[seat].arrived = false;
        meeting->guests[seat].body = NULL;
        meeting->signatures[seat] = &meeting->guests[seat].header.signature;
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

bool zs_meeting_add(zs_team_t *team, zs_meeting_t *meeting, int seat, uint64_t index)
{
    zs_board_t *board = team->members[seat].board;
    const zs_header_t *header = &board->slots[index % ZS_SLOTS].header;
    const zs_signature_t *signature = &header->signature;
    zs_guest_t *guest = &meeting->guests[seat];
    bool is_inline = signature->offer & ZS_OFFER_INLINE;

    /* Past a slot's size, inline can only mean empty. */
    if (is_inline && signature->bytes > ZS_HEADER_PAYLOAD && signature->bytes <= ZS_SLOT_PAYLOAD) {
        guest->body = malloc(signature->bytes);
        if (!guest->body) {
            zs_warn_of_memory(team);
            return false;
        }
        memcpy(guest->body, zs_board_payload(board, index, signature->bytes), signature->bytes);
    }
    /* Most headers end within the ticket's cache line, and fetching the next takes time. */
    if (is_inline || team->hosts || signature->offer & (ZS_OFFER_DIGESTS | ZS_OFFER_REFUSAL)) {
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
    for (int seat = 0; seat < team->seats; seat++) {
        if (meeting->guests[seat].body) {
            free(meeting->guests[seat].body);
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
    int root = (int)meeting->signatures[team->seat]->shape;

    /* Only ranks that disagreed can have named a block that this rank has not yet left. */
    if (zs_signatures_judge(team, meeting->guests[team->seat].header.id, meeting->signatures) !=
        ZS_OK) {
        for (int seat = 0; seat < team->seats; seat++) {
            const zs_header_t *header = &meeting->guests[seat].header;
            if (seat != root && header->signature.offer & ZS_OFFER_WHOLE) {
                zs_tl_error_t ignored;
                char *data = zs_block_open(team->members[seat].peer, header->whole, &ignored);
                if (data) {
                    zs_block_leave(data, team->seat);
                }
            }
        }
    }
    zs_meeting_release(team, meeting);
}
