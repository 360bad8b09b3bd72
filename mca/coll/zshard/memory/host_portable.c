/* Host memory's table for any CPU: the compiler lowers the vectors to what the target has. */
#include "memory/host.h"

#define ZS_VECTOR_BYTES 16
#include "memory/vector.h"

/* C has no non-temporal store, so these are ordinary ones, and there is nothing to fence. */
ZS_INLINE void stream_pair(char *to, zs_wide_t first, zs_wide_t second)
{
    store_wide(to, first);
    store_wide(to + ZS_VECTOR_BYTES, second);
}

static void stream_fence(void)
{
}

#include "memory/vector_kernels.h"

const zs_memory_t zs_host_portable = {"portable", stream_copy, stream_fence, {ZS_KERNELS}};
