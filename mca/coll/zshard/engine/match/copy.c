/* Copies headers out of the slots. */
#include <stdlib.h>

#include "engine/log/message.h"
#include "engine/match/match.h"

zs_match_t *zs_match_create(zs_team_t *team)
{
    /* Not `local_size`, since a held call may need a match before wire-up has settled those. */
    size_t local_size = (size_t)team->neighbours;
    zs_match_t *match = team->spare_match;

    team->spare_match = NULL;
    if (!match) {
        match = malloc(sizeof *match +
                       local_size * (sizeof(zs_peer_header_t) + (7 + ZS_IMPORTS) * sizeof(void *)) +
                       sizeof(void *));
    }
    if (!match) {
        zs_warn_of_memory(team);
        return NULL;
    }
    void **arrays = (void **)(match->peers + local_size);
    match->call = match->held = NULL;
    match->arrived = 0;
    match->phase = ZS_MATCH_NEW;
    match->status = ZS_OK;
    match->signatures = (const zs_signature_t **)arrays;
    match->exec.pipes = (zs_pipe_t **)(arrays + local_size);
    match->exec.wholes = (const char **)(arrays + 2 * local_size);
    match->exec.chunks = (char **)(arrays + 3 * local_size);
    match->signals = (zs_signals_t **)(arrays + 4 * local_size);
    match->exec.block_starts = (size_t *)(arrays + 5 * local_size);
    match->imports = (struct zs_import **)(arrays + 6 * local_size);
    match->exec.pieces = (const void **)(arrays + (6 + ZS_IMPORTS) * local_size);
    match->routed = NULL;
    match->exec.device = NULL;
    match->exec.signals = NULL;
    match->exec.nccl = NULL;
    match->closes = match->may_be_direct = match->is_started = match->is_admitted = false;
    match->outcome = (zs_outcome_t){0};
    zs_list_init(&match->window_link);
    for (size_t local_rank = 0; local_rank < local_size; local_rank++) {
        match->peers[local_rank].arrived = false;
        match->peers[local_rank].body = NULL;
        match->peers[local_rank].table = NULL;
        match->signatures[local_rank] = &match->peers[local_rank].header.signature;
    }
    return match;
}

zs_match_t *zs_match_find(zs_team_t *team, uint64_t id)
{
    zs_entry_t *entry = zs_table_find(&team->matches, id, NULL);

    if (entry) {
        return ZS_CONTAINER(entry, zs_match_t, entry);
    }
    zs_match_t *match = zs_match_create(team);
    if (match) {
        zs_table_add(&team->matches, &match->entry, id);
    }
    return match;
}

/* NULL if its block cannot be mapped. */
static const size_t *open_table(const zs_team_t *team, int local_rank, uint64_t index)
{
    const zs_member_t *member = &team->members[local_rank];
    zs_tl_error_t ignored;

    if (zs_table_fits_slot(team->ranks, 0)) {
        return zs_control_table(member->control, index, team->ranks);
    }
    if (local_rank == team->local_rank) {
        return team->own_tables[index % ZS_SLOTS];
    }
    return (const size_t *)zs_block_open(
        member->peer, member->control->slots[index % ZS_SLOTS].header.table, &ignored);
}

/* A host's first rank routes every block, and a stand-in sends its rank's again. */
static bool copy_table(const zs_team_t *team, zs_peer_header_t *peer, int local_rank,
                       uint64_t index)
{
    const size_t *table = open_table(team, local_rank, index);
    bool needs_all = team->terms.hosts ? team->local_rank == 0
                                       : local_rank == team->local_rank && index < team->left_until;

    if (table && needs_all && !peer->table) {
        peer->table = malloc(zs_table_bytes(team->ranks));
    }
    if (!table || (needs_all && !peer->table)) {
        return false;
    }
    if (needs_all) {
        memcpy(peer->table, table, zs_table_bytes(team->ranks));
    }
    memcpy(peer->own_starts, table + team->rank, sizeof peer->own_starts);
    return true;
}

void zs_match_leave_table(const zs_team_t *team, int local_rank, uint64_t index)
{
    const zs_header_t *header = &team->members[local_rank].control->slots[index % ZS_SLOTS].header;

    if (header->signature.offer & ZS_OFFER_TABLE && !zs_table_fits_slot(team->ranks, 0)) {
        zs_block_leave(open_table(team, local_rank, index), team->local_rank);
    }
}

bool zs_match_add(zs_team_t *team, zs_match_t *match, int local_rank, uint64_t index)
{
    zs_control_t *control = team->members[local_rank].control;
    const zs_header_t *header = &control->slots[index % ZS_SLOTS].header;
    const zs_signature_t *signature = &header->signature;
    zs_peer_header_t *peer = &match->peers[local_rank];
    bool is_inline = signature->offer & ZS_OFFER_INLINE;

    if (signature->offer & ZS_OFFER_TABLE && !copy_table(team, peer, local_rank, index)) {
        zs_warn_of_memory(team);
        return false;
    }
    /* Past a slot's size, inline can only mean empty. */
    if (is_inline && signature->bytes > ZS_HEADER_PAYLOAD && signature->bytes <= ZS_SLOT_PAYLOAD) {
        peer->body = malloc(signature->bytes);
        if (!peer->body) {
            zs_warn_of_memory(team);
            return false;
        }
        memcpy(peer->body, zs_control_payload(control, index, signature->bytes), signature->bytes);
    }
    /* Most headers end within the ticket's cache line, and fetching the next takes time. */
    if ((is_inline && signature->bytes <= ZS_HEADER_PAYLOAD) || team->terms.hosts ||
        signature->offer & (ZS_OFFER_DIGESTS | ZS_OFFER_RETRY | ZS_OFFER_NCCL)) {
        peer->header = *header;
    } else {
        memcpy(&peer->header, header, offsetof(zs_header_t, input));
    }
    peer->arrived = true;
    match->arrived++;
    return true;
}

void zs_match_release(zs_team_t *team, zs_match_t *match)
{
    zs_list_remove(&match->window_link);
    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        if (match->peers[local_rank].body || match->peers[local_rank].table) {
            free(match->peers[local_rank].body);
            free(match->peers[local_rank].table);
        }
    }
    if (match->routed) {
        free(match->routed);
    }
    if (team->spare_match) {
        free(match);
    } else {
        team->spare_match = match;
    }
}

void zs_match_audit(zs_team_t *team, zs_match_t *match)
{
    int root = (int)match->signatures[team->local_rank]->root;

    /* Only ranks that disagreed can have named a block that this rank has not yet left. */
    if (zs_signatures_judge(team, match->peers[team->local_rank].header.id, match->signatures) !=
        ZS_OK) {
        for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
            const zs_header_t *header = &match->peers[local_rank].header;
            if (local_rank != root && header->signature.offer & ZS_OFFER_WHOLE) {
                zs_tl_error_t ignored;
                char *data = zs_block_open(team->members[local_rank].peer, header->whole, &ignored);
                if (data) {
                    zs_block_leave(data, team->local_rank);
                }
            }
        }
    }
    zs_match_release(team, match);
}
