/* Finds and words disagreements between ranks. */
#include <sched.h>

#include "engine/describe.h"
#include "engine/team.h"

enum { MOST_GROUPS = 8 };

static const double PATIENCE_WITH_TELLER = 1;

uint32_t zs_signature_shape(const zs_task_t *task)
{
    size_t element = task->reduction.user ? task->reduction.element_bytes : task->type_tag;

    if (!task->shards.starts) {
        return (uint32_t)element & ~ZS_SHAPE_RAGGED;
    }
    size_t bytes = ((size_t)task->ranks + 1) * sizeof *task->shards.starts;
    uint64_t hash = zs_buffer_digest(zs_buffer_of(task->shards.starts), bytes).low + element;
    return ((uint32_t)hash & ~ZS_SHAPE_LIST) | ZS_SHAPE_RAGGED;
}

zs_signature_t zs_signature_of_extended(const zs_task_t *task, zs_status_t fault)
{
    const zs_extension_t *extension = task->extension;
    zs_signature_t signature = {
        .bytes = zs_task_largest_input(task), .collective = task->collective, .fault = fault};

    if (task->collective == ZS_BCAST) {
        uint64_t mark = (extension ? ZS_MARK_COUNTED : ZS_MARK_PLAIN) + task->type_tag;
        if (extension && extension->is_list) {
            mark = ZS_LEAST_LIST_MARK +
                   (extension->list_hash + task->type_tag) % (UINT16_MAX + 1 - ZS_LEAST_LIST_MARK);
        }
        signature.shape = (uint32_t)task->root;
        signature.type = (uint8_t)(mark >> 8);
        signature.op = (uint8_t)mark;
    } else if (task->bytes > 0) {
        signature.shape = zs_signature_shape(task);
        if (extension) {
            signature.shape = (uint32_t)(extension->list_hash + signature.shape) | ZS_SHAPE_RAGGED |
                              ZS_SHAPE_LIST;
        }
        signature.type = task->reduction.type;
        signature.op = task->reduction.op;
    }
    return signature;
}

static zs_status_t bcast_difference(const zs_signature_t *a, const zs_signature_t *b)
{
    if (zs_bcast_mark(a) != zs_bcast_mark(b)) {
        return zs_min(zs_bcast_mark(a), zs_bcast_mark(b)) < ZS_LEAST_LIST_MARK ? ZS_ERR_CALL
                                                                               : ZS_ERR_COUNT;
    }
    if (a->shape != b->shape) {
        return ZS_ERR_ROOT;
    }
    return a->op != b->op ? ZS_ERR_TYPE : ZS_OK;
}

zs_status_t zs_signatures_difference(const zs_signature_t *a, const zs_signature_t *b)
{
    if (a->collective != b->collective) {
        return ZS_ERR_CALL;
    }
    if (a->collective == ZS_BCAST) {
        return bcast_difference(a, b);
    }
    /* An empty call has no type or operation. */
    if (a->bytes > 0 && b->bytes > 0) {
        if (a->op != b->op) {
            return ZS_ERR_OP;
        }
        if (a->type != b->type ||
            (a->shape != b->shape && !((a->shape | b->shape) & ZS_SHAPE_RAGGED))) {
            return ZS_ERR_TYPE;
        }
    }
    return a->bytes != b->bytes || a->shape != b->shape ? ZS_ERR_COUNT : ZS_OK;
}

/* The most basic difference names the error, and those come first in zs_status_t. */
zs_status_t zs_status_worse(zs_status_t a, zs_status_t b)
{
    return a == ZS_OK || (b != ZS_OK && b < a) ? b : a;
}

static bool read_alike(const zs_signature_t *a, const zs_signature_t *b)
{
    return a->fault == b->fault && a->bytes == b->bytes && zs_signatures_difference(a, b) == ZS_OK;
}

typedef struct {
    const zs_signature_t *const *signatures;
    const zs_signature_t *example;
} group_t;

static bool is_in_group(const void *context, int rank)
{
    const group_t *group = context;

    return read_alike(group->signatures[rank], group->example);
}

static void describe_group(zs_text_t *text, int ranks, const group_t *group)
{
    const zs_signature_t *signature = group->example;

    zs_describe_ranks(text, ranks, is_in_group, group);
    zs_text_add(text, ": %s%s", zs_collective_name(signature->collective),
                signature->collective == ZS_BARRIER ? "" : ", ");
    zs_describe_arguments(text, signature);
    if (signature->fault == ZS_ERR_DEVICE) {
        zs_text_add(text, ", but an error from CUDA");
    } else if (signature->fault == ZS_ERR_OP) {
        zs_text_add(text, ", which is not defined on that datatype");
    } else if (signature->fault == ZS_ERR_REFILL) {
        zs_text_add(text, ", but a send buffer that got no bucket and changed after the post");
    } else if (signature->fault == ZS_ERR_BUFFER) {
        zs_text_add(text, ", but tensors that cannot travel together");
    } else if (signature->fault != ZS_OK) {
        zs_text_add(text, signature->fault == ZS_ERR_MEMORY
                              ? ", but out of memory"
                              : ", but a send buffer of another size");
    }
}

/* Ranks that agree are folded together. */
static void describe_groups(zs_text_t *text, int ranks, const zs_signature_t *const *signatures)
{
    const zs_signature_t *examples[MOST_GROUPS];
    int groups = 0;

    for (int rank = 0; rank < ranks; rank++) {
        int group = 0;
        while (group < groups && !read_alike(examples[group], signatures[rank])) {
            group++;
        }
        if (group == MOST_GROUPS) {
            zs_text_add(text, "; and others");
            return;
        }
        if (group == groups) {
            examples[groups++] = signatures[rank];
            zs_text_add(text, group ? "; " : "");
            describe_group(text, ranks, &(group_t){signatures, signatures[rank]});
        }
    }
}

static const char *remedy_for(zs_status_t status)
{
    switch (status) {
    case ZS_ERR_REFILL:
        return "The output is undefined. Wait for the request before refilling that buffer, or "
               "make room for its bucket: free some memory, keep fewer calls pending, or raise "
               "coll_zshard_bucket_limit.";
    case ZS_ERR_MEMORY:
        return "Free some memory.";
    case ZS_ERR_DEVICE:
    case ZS_ERR_BUFFER:
        return "See that rank's message.";
    default:
        return "All ranks must make the same calls, with matching arguments.";
    }
}

void zs_signatures_tell(zs_team_t *team, uint64_t id, const zs_signature_t *const *signatures,
                        zs_status_t status, bool prints)
{
    zs_text_t text = {0};

    zs_text_add(&text, "zshard: %s in ", status >= ZS_ERR_BUFFER ? "failure" : "mismatch");
    zs_describe_id(&text, id);
    zs_text_add(&text, " on ");
    zs_text_quote(&text, team->name);
    zs_text_add(&text, ": ");
    describe_groups(&text, team->ranks, signatures);
    zs_text_add(&text, ". %s", remedy_for(status));
    if (status == ZS_ERR_CALL && !team->engine->settings.empty_calls) {
        zs_text_add(&text, " ");
        zs_describe_empty_calls(&text);
    }
    zs_text_add(&text, "\n");
    /* With these faults, the rank's own message says more. */
    zs_status_t own = signatures[team->rank]->fault;
    if (own != ZS_ERR_DEVICE && own != ZS_ERR_BUFFER) {
        zs_team_keep_error(team, text.bytes);
    }
    if (prints) {
        team->engine->runtime.print(text.bytes);
    }
}

/*
 * Whichever rank judges first tells, since any other may have left a broadcast unaware. The rest
 * wait for that a moment, because their error may end the job.
 */
static void tell_once(zs_team_t *team, uint64_t id, const zs_signature_t *const *signatures,
                      zs_status_t status)
{
    if (team->ranks == 1) {
        zs_signatures_tell(team, id, signatures, status, true);
        return;
    }
    zs_telling_t *telling = &team->members[0].control->tellings[(id + (id >> 32)) % ZS_TELLINGS];
    if (atomic_exchange(&telling->begun, id + 1) != id + 1) {
        zs_signatures_tell(team, id, signatures, status, true);
        telling->done = id + 1;
        return;
    }
    zs_signatures_tell(team, id, signatures, status, false);
    double deadline = zs_now() + PATIENCE_WITH_TELLER;
    while (telling->done != id + 1 && telling->begun == id + 1 && zs_now() < deadline) {
        sched_yield();
    }
}

zs_status_t zs_signatures_judge(zs_team_t *team, uint64_t id,
                                const zs_signature_t *const *signatures)
{
    zs_status_t status = ZS_OK;
    uint64_t largest = 0;

    for (int rank = 0; rank < team->ranks; rank++) {
        if (!zs_signatures_agree(signatures[0], signatures[rank])) {
            status = zs_status_worse(zs_status_worse(status, signatures[rank]->fault),
                                     zs_signatures_difference(signatures[0], signatures[rank]));
        }
        largest = zs_max(largest, signatures[rank]->bytes);
    }
    if (status != ZS_OK) {
        tell_once(team, id, signatures, status);
    } else if (signatures[0]->collective == ZS_BCAST && (int)signatures[0]->shape == team->rank &&
               zs_bcast_mark(signatures[0]) == ZS_MARK_PLAIN &&
               largest > signatures[team->rank]->bytes) {
        zs_count(team->engine, ZS_COUNT_SHORT_BCASTS, 1);
    }
    return status;
}
