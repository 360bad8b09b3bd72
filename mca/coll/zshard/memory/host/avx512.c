/* Host memory's table for AVX-512. */
#include "memory/host/tables.h"

#ifdef ZS_HOST_X86

#include <immintrin.h>

#define ZS_VECTOR_BYTES 64
#define ZS_TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#include "memory/host/vector.h"

ZS_INLINE void stream_pair(char *to, zs_wide_t first, zs_wide_t second)
{
    _mm512_stream_si512((__m512i *)to, (__m512i)first);
    _mm512_stream_si512((__m512i *)to + 1, (__m512i)second);
}

static void stream_fence(void)
{
    _mm_sfence();
}

ZS_INLINE bool share_a_bit(zs_wide_t a, zs_wide_t b)
{
    return _mm512_test_epi64_mask((__m512i)a, (__m512i)b) != 0;
}

ZS_INLINE zs_wide_t join_halves(zs_halves_t low, zs_halves_t high)
{
    return (zs_wide_t)_mm512_inserti64x4(_mm512_castsi256_si512((__m256i)low), (__m256i)high, 1);
}

ZS_INLINE zs_words_t extend_halves(zs_halves_t halves)
{
    return (zs_words_t)_mm512_cvtepu16_epi32((__m256i)halves);
}

ZS_INLINE zs_halves_t narrow_words(zs_words_t words)
{
    return (zs_halves_t)_mm512_cvtepi32_epi16((__m512i)words);
}

ZS_INLINE zs_wide_t widen_FLOAT16(zs_halves_t halves)
{
    return (zs_wide_t)_mm512_cvtph_ps((__m256i)halves);
}

ZS_INLINE zs_halves_t round_FLOAT16(zs_wide_t floats)
{
    return (zs_halves_t)_mm512_cvtps_ph((__m512)floats, _MM_FROUND_TO_NEAREST_INT);
}

#include "memory/host/mean_kernels.h"

const zs_memory_t zs_host_avx512 = ZS_HOST_TABLE("avx512");

#endif
