/*
 * memory/cuda/ is device memory, through CUDA's driver. A stream here comes with its events and a
 * ring of pinned chunks. A queue borrows one only while it has work, so that thousands of pending
 * calls need a few, and no call waits in line behind another's.
 */
#ifndef ZS_MEMORY_CUDA_STREAM_H
#define ZS_MEMORY_CUDA_STREAM_H

#include "memory/cuda/context.h"
#include "memory/cuda/launch.h"

/* An event that is recorded again only makes an older mark pass later. */
enum { ZS_STREAM_EVENTS = 32, ZS_STREAM_CHUNKS = 4 };

typedef struct zs_stream {
    CUstream handle;
    CUevent events[ZS_STREAM_EVENTS];
    uint64_t marked, passed; /* marks count from 1 */
    bool has_unmarked_work;

    char *pinned; /* NULL until it is needed */
    size_t chunk, used;
    uint64_t chunk_marks[ZS_STREAM_CHUNKS]; /* after which each is free */

    int copy_count;
    zs_copy_launch_t copies; /* not yet launched */
    struct zs_stream *next;
} zs_stream_t;

/* The context is current. NULL after an error. */
zs_stream_t *zs_stream_borrow(zs_context_t *context, zs_device_error_t *error);
/* It is idle. */
void zs_stream_return(zs_context_t *context, zs_stream_t *stream);
/* If the context is not current, it is gone. */
void zs_streams_destroy(zs_context_t *context, bool is_current);

#endif
