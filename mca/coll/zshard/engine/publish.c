/* Writes a call's header, and chooses how this rank offers its input. */
#include "engine/repeat.h"

enum {
    /* Up to here, copying a whole input beside the header beats starting a pipeline. */
    EAGER_BYTES = 32 << 10,
    /* A long queue of requests would take all pipes, and use them one at a time. */
    MOST_REQUESTS_WITH_PIPES = 2
};

bool zs_team_find_slots(zs_team_t *team)
{
    uint64_t least = UINT64_MAX;

    for (int rank = 0; rank < team->ranks; rank++) {
        const zs_board_t *board = team->members[rank].board;
        /* These pair with the releases in match.c. */
        uint64_t all = atomic_load_explicit(&board->read_of_all, memory_order_acquire);
        uint64_t mine = atomic_load_explicit(&board->read_of[team->rank], memory_order_acquire);
        least = zs_min(least, zs_max(all, mine));
    }
    team->writable = least + ZS_SLOTS;
    return team->published < team->writable;
}

static zs_block_t *take_staging(zs_team_t *team, size_t bytes)
{
    zs_tl_error_t ignored;

    return team->has_staging ? zs_arena_take(&team->engine->staging, bytes, team->ranks, &ignored)
                             : NULL;
}

zs_block_t *zs_team_take_pipe(zs_team_t *team)
{
    size_t chunk = zs_pipe_chunk_bytes(team->engine->settings.chunk_size, team->ranks);
    zs_block_t *block = take_staging(team, zs_pipe_bytes(chunk));

    if (block) {
        zs_pipe_reset((zs_pipe_t *)block->data, chunk);
    }
    return block;
}

/* A guess: if it is wrong, the call waits for a turn, or the pipe goes back unused. */
static bool should_offer_pipe(const zs_call_t *call, bool has_input_in_pipe)
{
    bool blocking = call->form == ZS_BLOCKING;

    return (blocking || call->team->unfinished <= MOST_REQUESTS_WITH_PIPES) &&
           (has_input_in_pipe || !zs_call_algorithm(call)->direct ||
            ((blocking || call->task.in_place) &&
             zs_task_largest_input(&call->task) > EAGER_BYTES));
}

static uint8_t offer_blocks(zs_call_t *call, size_t bytes, zs_header_t *header)
{
    uint8_t offer = bytes == 0 ? ZS_OFFER_INLINE : 0;

    if (bytes > 0 && !call->whole && zs_task_largest_input(&call->task) <= EAGER_BYTES) {
        call->whole = take_staging(call->team, bytes);
        if (call->whole) {
            zs_buffer_read(call->task.input, 0, call->whole->data, bytes, NULL);
        }
    }
    if (call->whole) {
        offer = ZS_OFFER_WHOLE;
        header->whole = call->whole->ref;
    }
    call->pipe = should_offer_pipe(call, offer == 0) ? zs_team_take_pipe(call->team) : NULL;
    if (call->pipe) {
        offer |= ZS_OFFER_PIPE;
        header->pipe = call->pipe->ref;
    }
    if (call->repeat) {
        offer |= ZS_OFFER_DIGESTS;
        header->input = call->repeat->input;
        header->output = call->repeat->output;
    }
    return offer;
}

void zs_call_publish(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_board_t *board = team->members[team->rank].board;
    uint64_t index = team->published++;
    zs_slot_t *slot = &board->slots[index % ZS_SLOTS];
    zs_signature_t signature = zs_signature_of(&call->task, call->fault);
    size_t bytes = zs_task_input_bytes(&call->task, team->rank);

    if (call->fault != ZS_OK) {
        signature.offer = 0;
    } else if (!call->whole && zs_call_is_small(call)) {
        signature.offer = ZS_OFFER_INLINE;
        zs_buffer_read(call->task.input, 0, zs_board_payload(board, index, signature.bytes), bytes,
                       NULL);
    } else {
        signature.offer = offer_blocks(call, bytes, &slot->header);
    }
    team->owners[index % ZS_SLOTS] = call;
    slot->header.id = call->id;
    slot->header.signature = signature;
    atomic_store_explicit(&slot->ticket, index + 1, memory_order_release);
}
