/* Host memory's table for AVX2. */
#include "memory/host.h"

#ifdef ZS_HOST_X86

#include <immintrin.h>

#define ZS_VECTOR_BYTES 32
#define ZS_TARGET __attribute__((target("avx2")))
#include "memory/vector.h"

ZS_INLINE void stream_pair(char *to, zs_wide_t first, zs_wide_t second)
{
    _mm256_stream_si256((__m256i *)to, (__m256i)first);
    _mm256_stream_si256((__m256i *)to + 1, (__m256i)second);
}

static void stream_fence(void)
{
    _mm_sfence();
}

#include "memory/vector_kernels.h"

const zs_memory_t zs_host_avx2 = {"avx2", stream_copy, stream_fence, {ZS_KERNELS}};

#endif
