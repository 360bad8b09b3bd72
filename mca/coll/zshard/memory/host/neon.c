/* Host memory's table for NEON, which is part of AArch64's baseline. */
#include "memory/host/tables.h"

#ifdef ZS_HOST_NEON

#include <arm_neon.h>

#define ZS_VECTOR_BYTES 16
#include "memory/host/vector.h"

/* GCC has no intrinsic for STNP. */
ZS_INLINE void stream_pair(char *to, zs_wide_t first, zs_wide_t second)
{
    __asm__("stnp %q1, %q2, %0" : "=Q"(*(char(*)[32])to) : "w"(first), "w"(second));
}

static void stream_fence(void)
{
    __asm__ volatile("dmb ishst" ::: "memory");
}

ZS_INLINE bool share_a_bit(zs_wide_t a, zs_wide_t b)
{
    return vmaxvq_u32((uint32x4_t)(a & b)) != 0;
}

ZS_INLINE zs_wide_t join_halves(zs_halves_t low, zs_halves_t high)
{
    return (zs_wide_t){low[0], high[0]};
}

ZS_INLINE zs_words_t extend_halves(zs_halves_t halves)
{
    return (zs_words_t)vmovl_u16((uint16x4_t)halves);
}

ZS_INLINE zs_halves_t narrow_words(zs_words_t words)
{
    return (zs_halves_t)vmovn_u32((uint32x4_t)words);
}

ZS_INLINE zs_wide_t widen_FLOAT16(zs_halves_t halves)
{
    return (zs_wide_t)vcvt_f32_f16((float16x4_t)halves);
}

ZS_INLINE zs_halves_t round_FLOAT16(zs_wide_t floats)
{
    return (zs_halves_t)vcvt_f16_f32((float32x4_t)floats);
}

#include "memory/host/mean_kernels.h"

const zs_memory_t zs_host_neon = ZS_HOST_TABLE("neon");

#endif
