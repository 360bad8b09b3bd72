/* Host memory's table for any CPU: the compiler lowers the vectors to what the target has. */
#include "memory/float16.h"
#include "memory/host/tables.h"

#define ZS_VECTOR_BYTES 16
#include "memory/host/vector.h"

/* C has no non-temporal store, so these are ordinary ones, and there is nothing to fence. */
ZS_INLINE void stream_pair(char *to, zs_wide_t first, zs_wide_t second)
{
    store_wide(to, first);
    store_wide(to + ZS_VECTOR_BYTES, second);
}

static void stream_fence(void)
{
}

typedef uint16_t half_lanes_t __attribute__((vector_size(sizeof(zs_halves_t))));

ZS_INLINE bool share_a_bit(zs_wide_t a, zs_wide_t b)
{
    return ((a & b)[0] | (a & b)[1]) != 0;
}

ZS_INLINE zs_wide_t join_halves(zs_halves_t low, zs_halves_t high)
{
    return (zs_wide_t){low[0], high[0]};
}

ZS_INLINE zs_words_t extend_halves(zs_halves_t halves)
{
    half_lanes_t lanes = (half_lanes_t)halves;
    return (zs_words_t){lanes[0], lanes[1], lanes[2], lanes[3]};
}

ZS_INLINE zs_halves_t narrow_words(zs_words_t words)
{
    return (zs_halves_t)(half_lanes_t){words[0], words[1], words[2], words[3]};
}

ZS_INLINE zs_wide_t widen_FLOAT16(zs_halves_t halves)
{
    return (zs_wide_t)zs_float16_widen4(extend_halves(halves));
}

ZS_INLINE zs_halves_t round_FLOAT16(zs_wide_t floats)
{
    return narrow_words(zs_float16_round4((zs_floats4_t)floats));
}

#include "memory/host/mean_kernels.h"

const zs_memory_t zs_host_portable = ZS_HOST_TABLE("portable");
