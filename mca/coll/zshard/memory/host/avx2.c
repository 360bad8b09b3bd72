/* Host memory's table for AVX2 with F16C. */
#include "memory/host/tables.h"

#ifdef ZS_HOST_X86

#include <immintrin.h>

#define ZS_VECTOR_BYTES 32
#define ZS_TARGET __attribute__((target("avx2,f16c")))
#include "memory/host/vector.h"

ZS_INLINE void stream_pair(char *to, zs_wide_t first, zs_wide_t second)
{
    _mm256_stream_si256((__m256i *)to, (__m256i)first);
    _mm256_stream_si256((__m256i *)to + 1, (__m256i)second);
}

static void stream_fence(void)
{
    _mm_sfence();
}

ZS_INLINE bool share_a_bit(zs_wide_t a, zs_wide_t b)
{
    return !_mm256_testz_si256((__m256i)a, (__m256i)b);
}

ZS_INLINE zs_wide_t join_halves(zs_halves_t low, zs_halves_t high)
{
    return (zs_wide_t)_mm256_set_m128i((__m128i)high, (__m128i)low);
}

ZS_INLINE zs_words_t extend_halves(zs_halves_t halves)
{
    return (zs_words_t)_mm256_cvtepu16_epi32((__m128i)halves);
}

ZS_INLINE zs_halves_t narrow_words(zs_words_t words)
{
    return (zs_halves_t)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)words),
                                         _mm256_extracti128_si256((__m256i)words, 1));
}

ZS_INLINE zs_wide_t widen_FLOAT16(zs_halves_t halves)
{
    return (zs_wide_t)_mm256_cvtph_ps((__m128i)halves);
}

ZS_INLINE zs_halves_t round_FLOAT16(zs_wide_t floats)
{
    return (zs_halves_t)_mm256_cvtps_ph((__m256)floats, _MM_FROUND_TO_NEAREST_INT);
}

#include "memory/host/mean_kernels.h"

const zs_memory_t zs_host_avx2 = ZS_HOST_TABLE("avx2");

#endif
