#include "engine/base/claims/range.h"

#include "algorithms/patterns/shards.h"

bool zs_range_skip_to(zs_range_t *range, uintptr_t address)
{
    if (zs_range_end(range) <= address) {
        return false;
    }
    if (range->start + range->length <= address) {
        size_t skipped = (address - range->start - range->length) / range->stride + 1;
        range->start += skipped * range->stride;
        range->count -= skipped;
    }
    return true;
}

/*
 * Whether (first + i * step) % modulus < limit for some i < count. Past its first term the sequence
 * is lowest just after it wraps, and those terms are a sequence of the same kind, modulo `step`.
 */
static bool dips_below(size_t limit, size_t first, size_t step, size_t count, size_t modulus)
{
    while (count > 0) {
        first %= modulus;
        step %= modulus;
        if (step > modulus / 2) {
            /* Read backwards it has the smaller step, so each round halves the modulus. */
            first = (first + (count - 1) * step) % modulus;
            step = modulus - step;
        }
        if (first < limit) {
            return true;
        }
        if (step == 0) {
            return false;
        }
        count = (first + (count - 1) * step) / modulus;
        size_t next_step = step - modulus % step;
        first += next_step;
        modulus = step;
        step = next_step;
    }
    return false;
}

bool zs_ranges_meet(const zs_range_t *a, const zs_range_t *b)
{
    zs_range_t within = *a;
    uintptr_t end = zs_range_end(b);

    if (!zs_range_skip_to(&within, b->start) || within.start >= end) {
        return false;
    }
    if (b->count == 1) {
        return true;
    }
    if (within.count > 1) {
        within.count = zs_min(within.count, zs_divide_up(end - within.start, within.stride));
    }
    /* Each piece left reaches into b's hull, so only its last byte's place in b's period counts. */
    return dips_below(a->length + b->length - 1, within.start + a->length - 1 - b->start,
                      within.stride, within.count, b->stride);
}
