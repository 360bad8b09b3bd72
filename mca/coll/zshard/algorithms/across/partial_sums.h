/*
 * algorithms/ moves a collective's data. An average fits its type, but the sum of some ranks, which
 * is what crosses hosts, may not. So integers travel with more limbs, and reals travel divided.
 */
#ifndef ZS_ALGORITHMS_PARTIAL_SUMS_H
#define ZS_ALGORITHMS_PARTIAL_SUMS_H

#include "algorithms/task.h"

/* How many limbs a partial sum needs beyond an element, to be exact. */
static inline uint8_t zs_extra_limbs(const zs_task_t *task)
{
    const zs_reduction_t *reduction = &task->reduction;
    size_t rank_bytes = 1;

    if (reduction->op != ZS_OP_AVG || !zs_type_is_integer(reduction->type)) {
        return 0;
    }
    for (int ranks = task->ranks - 1; ranks > UINT8_MAX; ranks /= UINT8_MAX + 1) {
        rank_bytes++;
    }
    return (uint8_t)zs_divide_up(rank_bytes, reduction->element_bytes);
}

/* What the sum of so many ranks is divided by. A power of two costs no digit of a normal number. */
static inline int zs_headroom(const zs_reduction_t *reduction, int ranks)
{
    int power = 1;

    while (reduction->op == ZS_OP_AVG && !zs_type_is_integer(reduction->type) && power < ranks) {
        power *= 2;
    }
    return power;
}

#endif
