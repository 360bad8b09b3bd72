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
        least = zs_min(least, zs_board_has_read(team->members[rank].board, team->rank));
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

/* The part that no other rank reads is left out, unless this rank will read it there. */
static void stage_input(zs_call_t *call, size_t bytes)
{
    const zs_task_t *task = &call->task;
    bool skips_own = task->collective == ZS_REDUCE_SCATTER && zs_call_own_input(call, NULL);
    size_t own = skips_own ? zs_shard_start(&task->shards, task->rank) : bytes;
    size_t rest = skips_own ? own + zs_shard_bytes(&task->shards, task->rank) : bytes;

    call->whole = take_staging(call->team, bytes);
    if (call->whole) {
        zs_buffer_read(task->input, 0, call->whole->data, own, NULL);
        zs_buffer_read(task->input, rest, call->whole->data + rest, bytes - rest, NULL);
    }
}

static uint8_t offer_blocks(zs_call_t *call, size_t bytes)
{
    uint8_t offer = bytes == 0 ? ZS_OFFER_INLINE : 0;

    if (bytes > 0 && !call->whole && zs_task_largest_input(&call->task) <= EAGER_BYTES) {
        stage_input(call, bytes);
    }
    offer |= call->whole ? ZS_OFFER_WHOLE : 0;
    call->pipe = should_offer_pipe(call, offer == 0) ? zs_team_take_pipe(call->team) : NULL;
    return offer | (call->pipe ? ZS_OFFER_PIPE : 0) | (call->repeat ? ZS_OFFER_DIGESTS : 0);
}

static zs_header_t *next_header(const zs_team_t *team)
{
    return &team->members[team->rank].board->slots[team->published % ZS_SLOTS].header;
}

/* Touches nothing that a chore of the guard may be changing meanwhile. */
static void publish_refusal(zs_call_t *call)
{
    zs_signature_t signature = zs_signature_of(&call->task, call->fault);

    signature.offer = ZS_OFFER_REFUSAL;
    next_header(call->team)->refusal = call->place.refusal;
    zs_call_seal(call, signature);
}

void zs_call_publish(zs_call_t *call)
{
    if (call->refuses) {
        publish_refusal(call);
        return;
    }
    if (call->fault == ZS_OK && !call->whole && zs_call_is_small(call)) {
        zs_call_publish_inline(call, call->kept_input ? zs_buffer_of(call->kept_input)
                                                      : call->task.input);
        return;
    }
    zs_team_t *team = call->team;
    zs_signature_t signature = zs_signature_of(&call->task, call->fault);

    if (call->fault == ZS_OK) {
        signature.offer = offer_blocks(call, zs_task_input_bytes(&call->task, team->rank));
    }
    /* Only now, and all at once: ranks are polling this line, and each would fetch it again. */
    zs_header_t *header = next_header(team);
    header->whole = call->whole ? call->whole->ref : (zs_ref_t){0};
    header->pipe = call->pipe ? call->pipe->ref : (zs_ref_t){0};
    if (call->repeat) {
        header->input = call->repeat->input;
        header->output = call->repeat->output;
    }
    zs_call_seal(call, signature);
    /* Work for later calls, while the other ranks have yet to answer. */
    if (call->whole || call->pipe) {
        zs_block_tidy_arena(call->whole ? call->whole : call->pipe);
    }
}
