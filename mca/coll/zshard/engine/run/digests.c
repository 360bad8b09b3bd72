#include "engine/run/digests.h"

#include "engine/guard/repeat.h"

static bool has_digests(const zs_match_t *match, int rank)
{
    return match->signatures[rank]->offer & ZS_OFFER_DIGESTS;
}

bool zs_repeat_changes_nothing(zs_call_t *call)
{
    const zs_match_t *match = call->match;
    int ranks = call->task.ranks;
    zs_digest_t gathered = {0};

    for (int rank = 0; rank < ranks; rank++) {
        if (!has_digests(match, rank)) {
            return false;
        }
        gathered =
            zs_digests_add(gathered, zs_digest_of_shard(rank, match->peers[rank].header.input));
    }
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

    if (has_digests(match, self) || match->exec.wholes[self]) {
        return;
    }
    for (int rank = 0; rank < call->task.ranks; rank++) {
        if (has_digests(match, rank)) {
            zs_pipe_t *pipe = match->exec.pipes[self];
            pipe->digest = zs_repeat_input_digest(call);
            atomic_store_explicit(&pipe->has_digest, true, memory_order_release);
            return;
        }
    }
}

static bool find_digest(const zs_call_t *call, int rank, zs_digest_t *digest)
{
    const zs_match_t *match = call->match;
    const zs_exec_t *exec = &match->exec;

    if (has_digests(match, rank)) {
        *digest = match->peers[rank].header.input;
    } else if (exec->wholes[rank]) {
        *digest = zs_buffer_digest(zs_buffer_of(exec->wholes[rank]),
                                   zs_shard_bytes(&call->task.shards, rank));
    } else if (atomic_load_explicit(&exec->pipes[rank]->has_digest, memory_order_acquire)) {
        /* That pairs with the release in zs_repeat_offer_digest(). */
        *digest = exec->pipes[rank]->digest;
    } else {
        return false;
    }
    return true;
}

bool zs_repeat_compare(zs_call_t *call)
{
    zs_repeat_t *repeat = call->task.repeat;

    for (; repeat->compared < call->task.ranks; repeat->compared++) {
        zs_digest_t sent;
        if (!find_digest(call, repeat->compared, &sent)) {
            return false;
        }
        zs_task_note_digest(&call->task, repeat->compared, sent);
    }
    return true;
}
