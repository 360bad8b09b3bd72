/* Writes a call's header, and chooses how this rank offers its input. */
#include "engine/match/publish.h"

#include <stdlib.h>

#include "algorithms/exchange.h"
#include "engine/device/direct.h"
#include "engine/match/outcome.h"

enum {
    /* A long queue of requests would take all pipes, and use them one at a time. */
    MOST_REQUESTS_WITH_PIPES = 2,
    /* A network wants longer messages than a cache does chunks, and so does a device. */
    NETWORK_CHUNKS = 16
};

/* Pairs with the acquire below: whoever sees a rank stop also sees all that it has sent. */
void zs_team_show_posting(const zs_team_t *team, uint64_t ticket)
{
    atomic_store_explicit(&zs_own_control(team)->posting, ticket, memory_order_release);
}

bool zs_team_all_are_posting(const zs_team_t *team, uint64_t ticket)
{
    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        if (atomic_load_explicit(&team->members[local_rank].control->posting,
                                 memory_order_acquire) != ticket) {
            return false;
        }
    }
    return true;
}

bool zs_team_find_slots(zs_team_t *team)
{
    uint64_t least = UINT64_MAX;

    for (int local_rank = 0; local_rank < team->local_size; local_rank++) {
        least =
            zs_min(least, zs_control_has_read(team->members[local_rank].control, team->local_rank));
    }
    team->writable = least + ZS_SLOTS;
    return team->published < team->writable;
}

static zs_block_t *take_staging(zs_team_t *team, size_t bytes)
{
    zs_tl_error_t ignored;

    return team->has_staging
               ? zs_arena_take(&team->engine->staging, bytes, team->local_size, &ignored)
               : NULL;
}

zs_block_t *zs_call_take_pipe(const zs_call_t *call)
{
    zs_team_t *team = call->team;
    const zs_settings_t *settings = &team->engine->settings;
    size_t for_network =
        zs_max(ZS_RESERVE_CHUNK, zs_min(NETWORK_CHUNKS * team->tuning.chunk_size,
                                        settings->staging_size / ZS_PIPE_DEPTH / 4));
    size_t chunk = zs_pipe_chunk_bytes(
        team->terms.hosts || call->device.is_used ? for_network : team->tuning.chunk_size,
        team->local_size);
    zs_block_t *block = take_staging(team, zs_pipe_bytes(chunk));

    if (block) {
        zs_pipe_reset((zs_pipe_t *)block->data, chunk);
    }
    return block;
}

/* A guess: if it is wrong, the call waits for a turn, or the pipe goes back unused. */
static bool should_offer_pipe(const zs_call_t *call, zs_plan_t plan, bool has_input_in_pipe)
{
    bool blocking = call->form == ZS_BLOCKING;

    if (!blocking && call->team->unfinished > MOST_REQUESTS_WITH_PIPES + call->team->detached) {
        return false;
    }
    if (zs_task_exchanges(&call->task)) {
        return has_input_in_pipe;
    }
    return call->team->terms.hosts
               ? plan.protocol == ZS_BY_PIPE
               : (has_input_in_pipe || !plan.algorithm->at_once ||
                  ((blocking || call->task.in_place) && plan.protocol == ZS_BY_PIPE));
}

/* The part that no other rank reads is left out, unless this rank will read it there. */
static zs_extent_t skipped_part(const zs_call_t *call)
{
    const zs_task_t *task = &call->task;

    if (call->team->terms.hosts || !zs_call_own_input(call, NULL)) {
        return (zs_extent_t){0};
    }
    if (zs_task_scatters(task)) {
        return (zs_extent_t){zs_shard_start(&task->shards, task->rank),
                             zs_shard_bytes(&task->shards, task->rank)};
    }
    if (zs_task_exchanges(task)) {
        return zs_task_sent_to(task, task->rank);
    }
    return (zs_extent_t){
        0, zs_task_keeps_input(task) && zs_call_plan(call).algorithm->at_once ? task->bytes : 0};
}

static void copy_input(const zs_call_t *call, zs_buffer_t input, size_t bytes)
{
    zs_extent_t skipped = skipped_part(call);
    size_t rest = skipped.start + skipped.bytes;

    zs_buffer_read(input, 0, call->whole->data, skipped.start, NULL);
    zs_buffer_read(input, rest, call->whole->data + rest, bytes - rest, NULL);
}

void zs_call_stage_own_shard(const zs_call_t *call)
{
    zs_extent_t skipped = skipped_part(call);

    zs_buffer_read(call->task.input, skipped.start, call->whole->data + skipped.start,
                   skipped.bytes, NULL);
}

static void stage_input(zs_call_t *call, size_t bytes)
{
    zs_team_t *team = call->team;
    zs_tl_error_t ignored;

    call->whole = take_staging(team, bytes);
    /* Such a call has no other way, and a sum's bits must not depend on free memory. */
    if (!call->whole && team->terms.hosts) {
        call->whole = zs_arena_take(&team->engine->controls, bytes, team->local_size, &ignored);
        if (!call->whole) {
            zs_call_run_out(call);
        }
    }
    if (call->whole) {
        copy_input(call, zs_call_input(call), bytes);
    }
}

static bool can_swap(const zs_call_t *call)
{
    return call->team->engine->settings.swaps && !call->team->terms.hosts && !call->whole &&
           !call->device.is_used && call->source != ZS_FROM_CHECKED_BUFFER && !call->task.repeat &&
           zs_swap_suits(&call->task);
}

/* A call that cannot end before they have lets readers fetch. A gather's root has enough to do. */
static void offer_single_copy(zs_call_t *call)
{
    const zs_task_t *task = &call->task;
    zs_single_copy_t offer = {.least_bytes = call->team->engine->settings.single_copy_size};

    if (call->form == ZS_BLOCKING && zs_buffer_is_plain(task->input) &&
        zs_task_traits(task)->input != ZS_ROOTS_BLOCK) {
        call->witness = zs_call_witness(call);
        offer.input = task->input.origin;
        offer.process = zs_remote_self(&call->witness);
    }
    if (call->whole || call->device.is_used || task->in_place ||
        call->source == ZS_FROM_CHECKED_BUFFER ||
        (!offer.input && !zs_team_takes_writes(call->team))) {
        offer.least_bytes = 0;
    }
    zs_exchange_offer((zs_pipe_t *)call->pipe->data, task, call->team->local_size, offer);
}

static unsigned offer_blocks(zs_call_t *call, zs_plan_t plan, size_t bytes)
{
    unsigned offer = bytes == 0 ? ZS_OFFER_INLINE : 0;
    bool may_be_direct = call->device.is_used && zs_call_may_be_direct(call);

    /* A larger device buffer has not waited for the program's kernels: see device/queues.c. */
    if (call->device.is_used && (call->device.is_ahead || zs_task_largest_input(&call->task) >
                                                              zs_early_read_bytes(call->team))) {
        plan.protocol = ZS_BY_PIPE;
    }
    if (bytes > 0 && !call->whole && !may_be_direct && plan.protocol != ZS_BY_PIPE) {
        if (call->team->terms.hosts && call->team->local_rank == 0 && !call->device.is_used &&
            !zs_task_exchanges(&call->task) && zs_call_own_input(call, NULL)) {
            offer |= ZS_OFFER_PRIVATE;
        } else {
            stage_input(call, bytes);
        }
    }
    offer |= call->whole ? ZS_OFFER_WHOLE : 0;
    if (!call->has_turn && should_offer_pipe(call, plan, offer == 0 || may_be_direct)) {
        call->pipe = zs_call_take_pipe(call);
    }
    if (call->pipe) {
        ((zs_pipe_t *)call->pipe->data)->offers_swap = can_swap(call);
    }
    if (call->pipe && zs_task_exchanges(&call->task)) {
        offer_single_copy(call);
    }
    if (may_be_direct) {
        offer |= ZS_OFFER_DEVICE_DIRECT | (call->device.bucket ? ZS_OFFER_DEVICE_BUCKET : 0);
    }
    return offer | (call->pipe ? ZS_OFFER_PIPE : 0) | (call->task.repeat ? ZS_OFFER_DIGESTS : 0);
}

static zs_header_t *next_header(const zs_team_t *team)
{
    return &zs_own_control(team)->slots[team->published % ZS_SLOTS].header;
}

/* Every local rank leaves the block as it copies the header. */
static unsigned offer_table(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_tl_error_t ignored;

    if (!zs_call_has_table(call) || zs_table_fits_slot(team->ranks, 0)) {
        return zs_call_fill_table(call);
    }
    zs_block_t *block = zs_arena_take(&team->engine->controls, zs_table_bytes(team->ranks),
                                      team->local_size, &ignored);

    if (!block) {
        zs_call_run_out(call);
        return 0;
    }
    memcpy(block->data, call->task.sent.starts, zs_table_bytes(team->ranks));
    next_header(team)->table = block->ref;
    team->own_tables[team->published % ZS_SLOTS] = (const size_t *)block->data;
    zs_block_tidy_arena(block);
    zs_team_retire(team, block);
    return ZS_OFFER_TABLE;
}

bool zs_call_take_staging(zs_call_t *call)
{
    size_t bytes = zs_call_input_bytes(call);

    call->whole = bytes > 0 ? take_staging(call->team, bytes) : NULL;
    return bytes == 0 || call->whole;
}

zs_signature_t zs_call_publish_eager(zs_call_t *call)
{
    zs_signature_t signature = zs_signature_of(&call->task, ZS_OK);
    size_t bytes = zs_call_input_bytes(call);
    bool is_followed = bytes > ZS_FILLED_PIECE && zs_task_is_from_root(&call->task);

    signature = zs_signature_offering(signature, (call->whole ? ZS_OFFER_WHOLE : ZS_OFFER_INLINE) |
                                                     zs_call_fill_table(call));
    if (is_followed) {
        zs_block_show_filled(call->whole, 0);
    } else if (call->whole) {
        copy_input(call, call->task.input, bytes);
    }
    if (call->whole) {
        next_header(call->team)->whole = call->whole->ref;
    }
    zs_call_seal(call, signature);
    for (size_t filled = 0, piece; is_followed && filled < bytes; filled += piece) {
        piece = zs_clip(filled, ZS_FILLED_PIECE, bytes);
        zs_buffer_read(call->task.input, filled, call->whole->data + filled, piece, NULL);
        zs_block_show_filled(call->whole, filled + piece);
    }
    if (call->whole) {
        zs_block_tidy_arena(call->whole);
    }
    return signature;
}

/* Touches nothing that an action of the guard may be changing meanwhile. */
static void publish_retry_request(zs_call_t *call)
{
    zs_signature_t signature = zs_signature_of(&call->task, call->fault);

    signature.offer = ZS_OFFER_RETRY;
    next_header(call->team)->retry_request = call->place.retry_request;
    zs_call_seal(call, signature);
}

static void publish_vote(zs_call_t *call)
{
    next_header(call->team)->vote = call->device.nccl.vote;
    zs_call_seal(call,
                 zs_signature_offering(zs_signature_of(&call->task, call->fault), ZS_OFFER_NCCL));
}

static void publish_closing(zs_call_t *call)
{
    /* After either, the checksum has not seen the whole input. */
    bool has_failed = call->status == ZS_ERR_DEVICE || call->status == ZS_ERR_MEMORY;
    zs_status_t of_result =
        call->must_be_finite && call->evidence.is_found ? ZS_ERR_NONFINITE : ZS_OK;
    zs_status_t of_input = zs_call_was_refilled(call) ? ZS_ERR_REFILL : of_result;
    zs_signature_t signature =
        call->status == ZS_ERR_PAIR
            ? zs_call_odd_pair(call)
            : zs_signature_of(&call->task, has_failed ? call->status : of_input);

    signature.offer = ZS_OFFER_CLOSING;
    zs_call_seal(call, signature);
}

/* An input that is copied with its header has had its check, and is not read again. */
static unsigned offer_closing(const zs_call_t *call, bool is_copied)
{
    bool is_in_doubt =
        is_copied ? zs_call_was_refilled(call) : call->source == ZS_FROM_CHECKED_BUFFER;

    const zs_traits_t *traits = zs_task_traits(&call->task);
    /* Its device can spoil no other rank's result, and its senders may have left. */
    bool only_receives =
        traits->has_root && !traits->root_size_wins &&
        (call->task.rank == call->task.root) != (traits->input == ZS_BLOCKS_AT_ROOT);

    return (call->device.is_used && !only_receives) || is_in_doubt || call->must_be_finite
               ? ZS_OFFER_CLOSING
               : 0;
}

/* Without memory it names none, and the team is lost when the call runs. */
static void offer_mailbox(zs_call_t *call)
{
    zs_team_t *team = call->team;
    zs_tl_error_t ignored;

    call->mailbox =
        zs_arena_take(&team->engine->controls, sizeof(zs_mailbox_t), team->local_size, &ignored);
    if (call->mailbox) {
        atomic_store_explicit(&((zs_mailbox_t *)call->mailbox->data)->is_full, false,
                              memory_order_relaxed);
    }
    next_header(team)->mailbox = call->mailbox ? call->mailbox->ref : (zs_ref_t){0};
}

/* It cannot tell how much the others send, and a slot would have all of that staged. */
static bool only_receives_on_device(const zs_call_t *call)
{
    return call->device.is_used && !call->team->terms.hosts && zs_task_exchanges(&call->task) &&
           zs_call_input_bytes(call) == 0;
}

void zs_call_publish(zs_call_t *call)
{
    if (call->team->terms.hosts && call->team->local_rank == 0 && call->team->local_size > 1) {
        offer_mailbox(call);
    }
    if (call->says == ZS_SAYS_RETRY) {
        publish_retry_request(call);
        return;
    }
    if (call->says == ZS_SAYS_CLOSING) {
        publish_closing(call);
        return;
    }
    if (call->device.nccl.is_offered) {
        publish_vote(call);
        return;
    }
    zs_plan_t plan = zs_call_plan(call);
    if (call->fault == ZS_OK && !call->whole && !call->has_turn && !call->device.is_ahead &&
        plan.protocol == ZS_IN_SLOT && !only_receives_on_device(call)) {
        zs_buffer_t input = zs_call_input(call);
        zs_signature_t signature = zs_call_fill_slot(call, &input);
        signature.offer |= offer_closing(call, true);
        signature.offer |= call->is_stand_in && call->team->terms.hosts ? ZS_OFFER_LEFT : 0;
        zs_call_seal(call, signature);
        return;
    }
    zs_team_t *team = call->team;
    unsigned offer = call->fault == ZS_OK ? offer_table(call) : 0;

    offer |= call->fault == ZS_OK ? offer_blocks(call, plan, zs_call_input_bytes(call)) : 0;

    zs_signature_t signature = zs_signature_of(&call->task, call->fault);

    signature.offer = offer | offer_closing(call, call->whole != NULL);
    /* Only now, and all at once: ranks are polling this line, and each would fetch it again. */
    zs_header_t *header = next_header(team);
    header->whole = call->whole ? call->whole->ref : (zs_ref_t){0};
    header->pipe = call->pipe ? call->pipe->ref : (zs_ref_t){0};
    if (call->task.repeat) {
        header->input = call->task.repeat->input;
        header->output = call->task.repeat->output;
    }
    zs_call_seal(call, signature);
    /* Work for later calls, while the other ranks have yet to answer. */
    if (call->whole || call->pipe) {
        zs_block_tidy_arena(call->whole ? call->whole : call->pipe);
    }
}

/* A bucket serves again; the rest is made anew. */
void zs_call_withdraw(zs_call_t *call)
{
    const zs_peer_header_t *own = &call->match->peers[call->team->local_rank];
    size_t bytes = zs_call_input_bytes(call);

    /* A call in its turn keeps its pipe, which may be the team's reserve. */
    if (call->pipe && !call->has_turn) {
        zs_block_give_back(call->pipe);
        call->pipe = NULL;
    }
    if (call->whole && call->source != ZS_FROM_COPY) {
        zs_block_give_back(call->whole);
        call->whole = NULL;
    }
    /* The slot held the only copy. */
    if (call->source == ZS_FROM_COPY && !call->whole && !call->device.bucket && !call->kept_input &&
        bytes > 0 && call->fault == ZS_OK) {
        call->kept_input = malloc(bytes);
        if (call->kept_input) {
            memcpy(call->kept_input, zs_peer_payload(own), bytes);
        } else {
            zs_call_run_out(call);
        }
    }
}
