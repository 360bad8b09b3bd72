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
    ZS_ERR_MEMORY,
    ZS_ERR_DEVICE,
    ZS_ERR_UNREACHABLE
} zs_status_t;

#define ZS_SHAPE_RAGGED (UINT32_C(1) << 31)

typedef struct {
    uint64_t bytes; /* of the largest input; a broadcast's receivers may differ from its root */
    uint32_t shape; /* the root, a user operation's element size, or a hash of ragged counts */
    uint8_t collective : 4;
    uint8_t fault : 4; /* a zs_status_t: why this rank cannot take part */
    uint8_t type, op;
    uint8_t offer; /* this rank's own affair: see board.h */
} zs_signature_t;

uint32_t zs_signature_shape(const zs_task_t *task);

static inline zs_signature_t zs_signature_of(const zs_task_t *task, zs_status_t fault)
{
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
    _Static_assert(sizeof *a == 16, "a signature has no padding");
    return memcmp(a, b, sizeof *a) == 0;
}

/* What is wrong with two ranks' signatures, their faults aside. */
zs_status_t zs_signatures_difference(const zs_signature_t *a, const zs_signature_t *b);
zs_status_t zs_status_worse(zs_status_t a, zs_status_t b);
/* Prints who passed what. There is a signature for each rank. */
void zs_signatures_tell(const zs_team_t *team, uint64_t id, const zs_signature_t *const *signatures,
                        zs_status_t status);

/*
 * On one host: judges all ranks' signatures of one call, alike on every rank, and says what is
 * wrong. It also counts a short broadcast, so that the root's report shows those too.
 */
zs_status_t zs_signatures_judge(const zs_team_t *team, uint64_t id,
                                const zs_signature_t *const *signatures);

#endif
