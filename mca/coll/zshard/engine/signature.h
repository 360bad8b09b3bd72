/* engine/ runs a call's life. A signature is what all ranks must agree on; it is in every header.
 */
#ifndef ZS_ENGINE_SIGNATURE_H
#define ZS_ENGINE_SIGNATURE_H

#include "engine/engine.h"

typedef enum {
    ZS_OK,
    ZS_ERR_CALL, /* the ranks called different collectives */
    ZS_ERR_ROOT,
    ZS_ERR_OP,
    ZS_ERR_TYPE,
    ZS_ERR_COUNT,
    ZS_ERR_TRUNCATE,
    ZS_ERR_BUFFER, /* in a list of tensors */
    ZS_ERR_REFILL, /* see checksum.h */
    ZS_ERR_MEMORY,
    ZS_ERR_DEVICE,
    ZS_ERR_UNREACHABLE
} zs_status_t;

#define ZS_SHAPE_RAGGED (UINT32_C(1) << 31)
#define ZS_SHAPE_LIST (UINT32_C(1) << 30) /* only along with the other */

/*
 * A broadcast's shape is its root. So its type holds one of these and its op the type tag, or the
 * two hold a list's hash.
 */
enum { ZS_MARK_PLAIN = 0, ZS_MARK_COUNTED = 1 << 8, ZS_LEAST_LIST_MARK = 2 << 8 };

typedef struct {
    uint64_t bytes; /* of the largest input; a broadcast's receivers may differ from its root */
    uint32_t shape; /* the root, the type tag, a user operation's element size, or a hash */
    uint8_t collective : 4;
    uint8_t fault : 4; /* a zs_status_t: why this rank cannot take part */
    uint8_t type, op;
    uint8_t offer; /* this rank's own affair: see control.h */
} zs_signature_t;

uint32_t zs_signature_shape(const zs_task_t *task);

static inline unsigned zs_bcast_mark(const zs_signature_t *signature)
{
    unsigned mark = (unsigned)signature->type << 8;

    return mark < ZS_LEAST_LIST_MARK ? mark : mark | signature->op;
}

zs_signature_t zs_signature_of_extended(const zs_task_t *task, zs_status_t fault);

static inline zs_signature_t zs_signature_of(const zs_task_t *task, zs_status_t fault)
{
    if (task->extension || task->type_tag) {
        return zs_signature_of_extended(task, fault);
    }
    bool has_bytes = task->bytes > 0;
    bool plain = !has_bytes || (!task->shards.starts && !task->reduction.user);

    return (zs_signature_t){.bytes = zs_task_largest_input(task),
                            .shape = plain ? (uint32_t)task->root : zs_signature_shape(task),
                            .collective = task->collective,
                            .fault = fault,
                            .type = has_bytes ? task->reduction.type : 0,
                            .op = has_bytes ? task->reduction.op : 0};
}

/* Whether the two ranks can run the call together. */
static inline bool zs_signatures_agree(const zs_signature_t *a, const zs_signature_t *b)
{
    return a->collective == b->collective && a->shape == b->shape && a->type == b->type &&
           a->op == b->op && (a->bytes == b->bytes || a->collective == ZS_BCAST) &&
           a->fault == ZS_OK && b->fault == ZS_OK;
}

static inline bool zs_signatures_identical(const zs_signature_t *a, const zs_signature_t *b)
{
    uint64_t one[2], other[2];

    _Static_assert(sizeof *a == sizeof one, "a signature has no padding");
    memcpy(one, a, sizeof one);
    memcpy(other, b, sizeof other);
    return ((one[0] ^ other[0]) | (one[1] ^ other[1])) == 0;
}

/* What is wrong with two ranks' signatures, their faults aside. */
zs_status_t zs_signatures_difference(const zs_signature_t *a, const zs_signature_t *b);
zs_status_t zs_status_worse(zs_status_t a, zs_status_t b);
/* Makes who passed what the team's last error, and if it `prints` it. Each rank has a signature. */
void zs_signatures_tell(zs_team_t *team, uint64_t id, const zs_signature_t *const *signatures,
                        zs_status_t status, bool prints);

/*
 * On one host: judges all ranks' signatures of one call, alike on every rank, and says what is
 * wrong. It also counts a short broadcast, so that the root's report shows those too.
 */
zs_status_t zs_signatures_judge(zs_team_t *team, uint64_t id,
                                const zs_signature_t *const *signatures);

#endif
