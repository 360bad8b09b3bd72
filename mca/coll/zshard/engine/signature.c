/* Finds and words disagreements between ranks. */
#include <inttypes.h>

#include "engine/message.h"
#include "engine/team.h"

uint32_t zs_signature_shape(const zs_task_t *task)
{
    uint64_t shape = task->reduction.user ? task->reduction.element_bytes : 0;

    if (task->shards.starts) {
        size_t bytes = ((size_t)task->ranks + 1) * sizeof *task->shards.starts;
        shape ^= zs_buffer_digest(zs_buffer_of(task->shards.starts), bytes).low;
    }
    return (uint32_t)(shape ^ shape >> 32);
}

/* The most basic difference names the error. */
static zs_status_t difference(const zs_signature_t *a, const zs_signature_t *b)
{
    if (a->collective != b->collective) {
        return ZS_ERR_CALL;
    }
    if (a->collective == ZS_BCAST) {
        return a->shape != b->shape ? ZS_ERR_ROOT : ZS_OK;
    }
    if (a->op != b->op) {
        return ZS_ERR_OP;
    }
    if (a->type != b->type) {
        return ZS_ERR_TYPE;
    }
    return a->bytes != b->bytes || a->shape != b->shape ? ZS_ERR_COUNT : ZS_OK;
}

static void describe(zs_text_t *text, int rank, const zs_signature_t *signature)
{
    zs_text_add(text, "rank %d: %s, %" PRIu64 " bytes", rank,
                zs_collective_name(signature->collective), signature->bytes);
    if (signature->collective == ZS_BCAST) {
        zs_text_add(text, ", root %" PRIu32, signature->shape);
    } else if (signature->collective == ZS_ALLREDUCE ||
               signature->collective == ZS_REDUCE_SCATTER) {
        zs_text_add(text, " of %s, %s", zs_type_name(signature->type), zs_op_name(signature->op));
    }
}

static zs_status_t judge_disagreement(const zs_team_t *team,
                                      const zs_signature_t *const *signatures, int odd)
{
    zs_text_t text = {0};

    for (int rank = 0; rank < team->ranks; rank++) {
        if (signatures[rank]->fault != ZS_OK) {
            zs_say(team, "this %s cannot run: rank %d %s",
                   zs_collective_name(signatures[rank]->collective), rank,
                   signatures[rank]->fault == ZS_ERR_MEMORY
                       ? "is out of memory"
                       : "sends another size than it expects of itself. Pass matching counts.");
            return signatures[rank]->fault;
        }
    }
    describe(&text, 0, signatures[0]);
    zs_text_add(&text, "; ");
    describe(&text, odd, signatures[odd]);
    zs_say(team, "the ranks disagree on a call (%s). All must pass matching arguments.",
           text.bytes);
    return difference(signatures[0], signatures[odd]);
}

zs_status_t zs_signatures_judge(const zs_team_t *team, const zs_signature_t *const *signatures)
{
    uint64_t largest = 0;

    for (int rank = 0; rank < team->ranks; rank++) {
        if (!zs_signatures_agree(signatures[0], signatures[rank])) {
            return judge_disagreement(team, signatures, rank);
        }
        largest = zs_max(largest, signatures[rank]->bytes);
    }
    if (signatures[0]->collective == ZS_BCAST && (int)signatures[0]->shape == team->rank &&
        largest > signatures[team->rank]->bytes) {
        zs_count(team->engine, ZS_COUNT_SHORT_BCASTS, 1);
    }
    return ZS_OK;
}
