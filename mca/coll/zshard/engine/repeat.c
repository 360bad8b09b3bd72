/*
 * A gather that repeats a pending one starts when that one is done, and skips each shard whose
 * digest equals that of the bytes which the output then held. It trusts nothing else: the program
 * may have seen the first one end, by MPI_Request_get_status, and reused the output. And each
 * receiver decides alone, since to a rank that has already waited this is no repeat.
 */
#include "engine/repeat.h"

#include <stdlib.h>

#include "engine/meeting.h"

static bool same_output(const zs_task_t *a, const zs_task_t *b)
{
    if (a->bytes != b->bytes || !zs_layout_equal(a->output.layout, b->output.layout)) {
        return false;
    }
    for (int rank = 0; rank < a->ranks; rank++) {
        size_t bytes = zs_shard_bytes(&a->shards, rank);
        zs_buffer_t one = zs_task_gathered(a, rank);
        zs_buffer_t other = zs_task_gathered(b, rank);
        bool shares_layouts = one.layout == a->output.layout && other.layout == b->output.layout;
        if (bytes != zs_shard_bytes(&b->shards, rank) ||
            (bytes > 0 && one.origin != other.origin) ||
            (!shares_layouts && !zs_layout_equal(one.layout, other.layout))) {
            return false;
        }
    }
    return true;
}

/* The first shard's place, and not the buffer's: many gathers may fill parts of one buffer. */
static uint64_t key_of(const zs_task_t *task)
{
    zs_buffer_t shard = zs_task_first_gathered(task);
    return shard.origin + (shard.layout ? (uintptr_t)shard.layout->low : 0);
}

zs_call_t *zs_repeat_find(const zs_call_t *call)
{
    const zs_team_t *team = call->team;

    if (team->gathers.count == 0) {
        return NULL;
    }
    uint64_t key = key_of(&call->task);
    for (zs_entry_t *kept = NULL, *entry; (entry = zs_table_find(&team->gathers, key, kept));) {
        zs_call_t *other = ZS_CONTAINER(entry, zs_call_t, gather);
        bool is_pending = !other->is_finished || other->form == ZS_BLOCKING ||
                          team->engine->runtime.is_pending(other);
        if (is_pending && same_output(&call->task, &other->task)) {
            return other;
        }
        /* Or each start would pass every inactive request that has this output. */
        if (!is_pending && other->form == ZS_PERSISTENT) {
            zs_repeat_unregister(other);
        } else {
            kept = entry;
        }
    }
    return NULL;
}

void zs_repeat_register(zs_call_t *call)
{
    zs_table_add(&call->team->gathers, &call->gather, key_of(&call->task));
    call->is_registered = true;
}

void zs_repeat_unregister(zs_call_t *call)
{
    if (call->is_registered) {
        zs_table_remove(&call->team->gathers, &call->gather);
        call->is_registered = false;
    }
}

zs_digest_t zs_digest_of_shard(int rank, zs_digest_t shard)
{
    const uint64_t words[] = {(uint64_t)rank, shard.low, shard.high};

    return zs_buffer_digest(zs_buffer_of(words), sizeof words);
}

static zs_digest_t digest_of_all(const zs_digest_t *digests, int ranks)
{
    zs_digest_t sum = {0};

    for (int rank = 0; rank < ranks; rank++) {
        sum = zs_digests_add(sum, zs_digest_of_shard(rank, digests[rank]));
    }
    return sum;
}

zs_digest_t zs_repeat_input_digest(const zs_call_t *call)
{
    const zs_task_t *task = &call->task;

    return zs_buffer_digest(call->whole ? zs_buffer_of(call->whole->data) : zs_call_input(call),
                            zs_shard_bytes(&task->shards, task->rank));
}

/* Without memory, the call is an ordinary gather that runs after the first. */
void zs_repeat_take_digests(zs_call_t *call, const zs_call_t *last)
{
    const zs_task_t *task = &call->task;
    size_t ranks = (size_t)task->ranks;
    zs_repeat_t *repeat = malloc(sizeof *repeat + ranks * (2 * sizeof(zs_digest_t) + sizeof(bool)));

    free(call->repeat);
    call->repeat = repeat;
    if (!repeat) {
        return;
    }
    /* The program may be reusing the output since the first of three, so go by what the second
     * sent. */
    bool inherits = last && last->repeat && last->status == ZS_OK && last->team == call->team &&
                    same_output(&last->task, task);
    for (int rank = 0; rank < task->ranks; rank++) {
        /* In place, the second did not write its own shard, and so another call may have. */
        bool is_known = inherits && (rank != task->rank || !last->task.in_place || task->in_place);
        repeat->shards[rank] = is_known ? last->repeat->shards[task->ranks + rank]
                                        : zs_buffer_digest(zs_task_gathered(task, rank),
                                                           zs_shard_bytes(&task->shards, rank));
    }
    repeat->input = zs_repeat_input_digest(call);
    repeat->output = digest_of_all(repeat->shards, task->ranks);
    repeat->compared = 0;
    repeat->unchanged = (bool *)(repeat->shards + 2 * ranks);
}

void zs_repeat_cleanup(zs_call_t *call)
{
    free(call->repeat);
    call->repeat = NULL;
    call->task.unchanged = NULL;
}

void zs_repeat_note(zs_call_t *call, int rank, zs_digest_t sent)
{
    zs_repeat_t *repeat = call->repeat;

    call->task.unchanged = repeat->unchanged;
    repeat->shards[call->task.ranks + rank] = sent;
    repeat->unchanged[rank] = zs_digest_equal(sent, repeat->shards[rank]);
    if (repeat->unchanged[rank]) {
        zs_count(call->team->engine, ZS_COUNT_UNWRITTEN_BYTES,
                 zs_shard_bytes(&call->task.shards, rank));
    }
}

void zs_repeat_note_unchanged(zs_call_t *call)
{
    for (int rank = 0; rank < call->task.ranks; rank++) {
        zs_repeat_note(call, rank, call->repeat->shards[rank]);
    }
}

static bool has_digests(const zs_match_t *match, int rank)
{
    return match->signatures[rank]->offer & ZS_OFFER_DIGESTS;
}

bool zs_repeat_changes_nothing(zs_call_t *call)
{
    const zs_match_t *match = call->match;
    int ranks = call->task.ranks;
    zs_digest_t *inputs = call->repeat->shards + ranks;

    for (int rank = 0; rank < ranks; rank++) {
        if (!has_digests(match, rank)) {
            return false;
        }
        inputs[rank] = match->peers[rank].header.input;
    }
    zs_digest_t gathered = digest_of_all(inputs, ranks);
    for (int rank = 0; rank < ranks; rank++) {
        if (!zs_digest_equal(match->peers[rank].header.output, gathered)) {
            return false;
        }
    }
    zs_repeat_note_unchanged(call);
    return true;
}

void zs_repeat_offer_digest(zs_call_t *call)
{
    const zs_match_t *match = call->match;
    int self = call->task.rank;

    if (has_digests(match, self) || match->pipeline.wholes[self]) {
        return;
    }
    for (int rank = 0; rank < call->task.ranks; rank++) {
        if (has_digests(match, rank)) {
            zs_pipe_t *pipe = match->pipeline.pipes[self];
            pipe->digest = zs_repeat_input_digest(call);
            atomic_store_explicit(&pipe->has_digest, true, memory_order_release);
            return;
        }
    }
}

static bool find_digest(const zs_call_t *call, int rank, zs_digest_t *digest)
{
    const zs_match_t *match = call->match;
    const zs_pipeline_t *pipeline = &match->pipeline;

    if (has_digests(match, rank)) {
        *digest = match->peers[rank].header.input;
    } else if (pipeline->wholes[rank]) {
        *digest = zs_buffer_digest(zs_buffer_of(pipeline->wholes[rank]),
                                   zs_shard_bytes(&call->task.shards, rank));
    } else if (atomic_load_explicit(&pipeline->pipes[rank]->has_digest, memory_order_acquire)) {
        /* That pairs with the release in zs_repeat_offer_digest(). */
        *digest = pipeline->pipes[rank]->digest;
    } else {
        return false;
    }
    return true;
}

bool zs_repeat_compare(zs_call_t *call)
{
    zs_repeat_t *repeat = call->repeat;

    for (; repeat->compared < call->task.ranks; repeat->compared++) {
        zs_digest_t sent;
        if (!find_digest(call, repeat->compared, &sent)) {
            return false;
        }
        zs_repeat_note(call, repeat->compared, sent);
    }
    return true;
}
