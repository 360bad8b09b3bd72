/* memory/cuda/ is device memory, through CUDA's driver. This is what its files share of a queue. */
#ifndef ZS_MEMORY_CUDA_QUEUE_H
#define ZS_MEMORY_CUDA_QUEUE_H

#include "memory/cuda/stream.h"

typedef struct zs_cuda_queue {
    zs_queue_t base;
    zs_context_t *context;
    CUevent opened;      /* in the program's stream, or after a lead in the queue's own */
    bool is_past_opened; /* as the host has seen */
    struct zs_cuda_queue
        *followed;       /* by their `next`; the host has yet to see their `opened` pass */
    zs_stream_t *stream; /* NULL while there is no work */
    struct zs_cuda_queue *next;
} zs_cuda_queue_t;

static inline zs_cuda_queue_t *zs_cuda_queue(zs_queue_t *queue)
{
    return (zs_cuda_queue_t *)queue;
}

static inline bool zs_queue_is_sound(const zs_cuda_queue_t *queue)
{
    return !queue->base.error.function;
}

/* Calls the driver unless the queue has failed, and returns whether it is still sound. */
#define ZS_QUEUE(queue, function, ...)                                                             \
    (zs_queue_is_sound(queue) &&                                                                   \
     zs_cuda_check(&(queue)->base.error, #function, zs_cuda.function(__VA_ARGS__)))

/* queue.c. Between these two the context is current, and the queue has a stream. */
bool zs_queue_enter(zs_cuda_queue_t *queue);
void zs_queue_leave(zs_cuda_queue_t *queue);
/* These need that. */
/* The stream, for work that follows all before it. */
CUstream zs_queue_next(zs_cuda_queue_t *queue);
uint64_t zs_queue_mark(zs_cuda_queue_t *queue);
void zs_queue_await(zs_cuda_queue_t *queue, uint64_t mark);

/* If the context is not current, it is gone. */
void zs_queues_destroy(zs_context_t *context, bool is_current);

/* launch.c. The queue has been entered. */
void zs_launch_copy_soon(zs_cuda_queue_t *queue, uintptr_t to, uintptr_t from, size_t bytes);
void zs_launch_copies(zs_cuda_queue_t *queue);
/* `packed` is an address that the device can reach, or a fill's value. */
void zs_launch_move(zs_cuda_queue_t *queue, zs_move_t move, zs_buffer_t buffer, size_t offset,
                    uintptr_t packed, size_t bytes);

/* The table's entries, from queue.c, transfer.c, launch.c and allocation.c. */
zs_queue_t *zs_cuda_open_queue(zs_device_t *device, void *stream, zs_device_error_t *error);
void zs_cuda_follow(zs_queue_t *base, zs_queue_t *other);
void zs_cuda_lead(zs_queue_t *base, void *stream);
bool zs_cuda_is_due(zs_queue_t *base);
void zs_cuda_close_queue(zs_queue_t *base);
uint64_t zs_cuda_mark(zs_queue_t *base);
bool zs_cuda_has_passed(zs_queue_t *base, uint64_t mark);
void zs_cuda_finish(zs_queue_t *base);

void zs_cuda_read(zs_buffer_t from, size_t offset, void *to, size_t bytes);
void zs_cuda_start_read(zs_buffer_t from, size_t offset, void *to, size_t bytes);
void zs_cuda_write(zs_buffer_t to, size_t offset, const void *from, size_t bytes);
void zs_cuda_fill(zs_buffer_t to, size_t offset, unsigned char value, size_t bytes);
void *zs_cuda_stage(zs_queue_t *base, size_t bytes);

void zs_cuda_reduce(zs_queue_t *base, zs_type_t type, zs_op_t op, zs_scale_t scale, void *out,
                    const void *const *in, int inputs, size_t count);
bool zs_cuda_has_kernels(zs_queue_t *base);
bool zs_cuda_can_reduce(zs_type_t type, zs_op_t op, int inputs);

size_t zs_cuda_free_bytes(zs_device_t *device);
void *zs_cuda_allocate(zs_queue_t *base, size_t bytes);
void zs_cuda_free(zs_device_t *device, void *base);
bool zs_cuda_share(zs_device_t *device, void *base, zs_device_handle_t *handle);
void *zs_cuda_map(zs_device_t *device, const zs_device_handle_t *handle);
void zs_cuda_unmap(zs_device_t *device, void *base);
bool zs_cuda_pin(zs_device_t *device, void *host, size_t bytes);
void zs_cuda_unpin(zs_device_t *device, void *host);

#endif
