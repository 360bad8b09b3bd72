/* A strided range is evenly spaced pieces of memory of one length. */
#ifndef ZS_ENGINE_BASE_CLAIMS_RANGE_H
#define ZS_ENGINE_BASE_CLAIMS_RANGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Never empty. Its pieces ascend with gaps between them. A lone piece may have a stride of zero, or
 * keep its datatype's, which lets the tree group it with its neighbours.
 */
typedef struct {
    uintptr_t start;
    size_t length, stride, count;
} zs_range_t;

static inline zs_range_t zs_range_solid(uintptr_t start, size_t length)
{
    return (zs_range_t){start, length, 0, 1};
}

/* Takes any stride: pieces that touch or overlap become one. */
static inline zs_range_t zs_range_of(uintptr_t first, size_t length, ptrdiff_t stride, size_t count)
{
    size_t step = stride < 0 ? -(size_t)stride : (size_t)stride;
    size_t reach = (count - 1) * step;
    uintptr_t start = stride < 0 ? first - reach : first;

    return step <= length ? zs_range_solid(start, reach + length)
                          : (zs_range_t){start, length, step, count};
}

static inline uintptr_t zs_range_end(const zs_range_t *range)
{
    return range->start + (range->count - 1) * range->stride + range->length;
}

/* Drops the pieces that lie wholly below `address`. False, and unchanged, if that is all. */
bool zs_range_skip_to(zs_range_t *range, uintptr_t address);
/* Whether they share a byte. The time is logarithmic in the strides, whatever the counts. */
bool zs_ranges_meet(const zs_range_t *a, const zs_range_t *b);

#endif
