/* Host memory's table for NEON, which is part of AArch64's baseline. */
#include "memory/host.h"

#ifdef ZS_HOST_NEON

#define ZS_VECTOR_BYTES 16
#include "memory/vector.h"

/* GCC has no intrinsic for STNP. */
ZS_INLINE void stream_pair(char *to, zs_wide_t first, zs_wide_t second)
{
    __asm__("stnp %q1, %q2, %0" : "=Q"(*(char(*)[32])to) : "w"(first), "w"(second));
}

static void stream_fence(void)
{
    __asm__ volatile("dmb ishst" ::: "memory");
}

#include "memory/vector_kernels.h"

const zs_memory_t zs_host_neon = {"neon", stream_copy, stream_fence, {ZS_KERNELS}};

#endif
