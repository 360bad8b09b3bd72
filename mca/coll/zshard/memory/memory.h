/* memory/ copies and reduces bytes. This is host memory's table, and device.h has a device's. */
#ifndef ZS_MEMORY_MEMORY_H
#define ZS_MEMORY_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

#include "memory/element.h"
#include "memory/layout.h"

typedef struct zs_queue zs_queue_t;

/* A user's memory, addressed by packed offset. */
typedef struct {
    uintptr_t origin;
    zs_layout_t *layout; /* NULL when the bytes simply follow the origin */
    zs_queue_t *queue;   /* NULL on the host */
} zs_buffer_t;

/*
 * out[i] = ((in[0][i] op in[1][i]) op in[2][i]) ..., for at least two inputs. Every instruction
 * set gives the same bits, NaN payloads aside. Nothing need be aligned. `out` may be exactly one
 * of the inputs, and overlaps none otherwise. `stream` allows non-temporal stores. Half-precision
 * elements are folded as floats and rounded once a call, so splitting the inputs changes the bits.
 */
typedef void zs_kernel_fn(void *out, const void *const *in, int inputs, size_t count, bool stream);

typedef struct {
    const char *name;
    /* memcpy with non-temporal stores, for data that would only push the caches' contents out. */
    void (*stream_copy)(void *to, const void *from, size_t bytes);
    /* Orders this thread's non-temporal stores before its later stores. */
    void (*stream_fence)(void);
    /* NULL where MPI does not define the pair. */
    zs_kernel_fn *kernels[ZS_TYPE_COUNT][ZS_OP_COUNT];
} zs_memory_t;

/*
 * Host memory's table for the instruction set "avx512", "avx2", "neon" or "portable", or for the
 * CPU's best with "auto". NULL if the name is unknown, or this CPU or build lacks the set.
 */
const zs_memory_t *zs_host_memory(const char *instruction_set);

#endif
