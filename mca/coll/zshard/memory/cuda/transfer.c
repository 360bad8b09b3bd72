/*
 * Moves bytes to and from a device buffer. Those of the host pass through the stream's pinned
 * chunks, so that the CPU fills one while the device empties another.
 */
#include <string.h>

#include "memory/cuda/queue.h"

enum { PINNED_BYTES = ZS_STREAM_CHUNKS * ZS_DEVICE_STAGE_BYTES, PINNED_ALIGNMENT = 128 };

static size_t next_step(size_t done, size_t bytes)
{
    return bytes - done < ZS_DEVICE_STAGE_BYTES ? bytes - done : ZS_DEVICE_STAGE_BYTES;
}

static bool is_staged(const zs_stream_t *stream, const void *bytes)
{
    return stream->pinned && (uintptr_t)bytes - (uintptr_t)stream->pinned < PINNED_BYTES;
}

/* NULL after an error. */
static char *take_pinned(zs_cuda_queue_t *queue, size_t bytes)
{
    zs_stream_t *stream = queue->stream;

    if (!stream->pinned && !ZS_QUEUE(queue, cuMemHostAlloc, (void **)&stream->pinned, PINNED_BYTES,
                                     CU_MEMHOSTALLOC_DEVICEMAP)) {
        stream->pinned = NULL;
        return NULL;
    }
    if (stream->used + bytes > ZS_DEVICE_STAGE_BYTES) {
        stream->chunk_marks[stream->chunk] = zs_queue_mark(queue);
        stream->chunk = (stream->chunk + 1) % ZS_STREAM_CHUNKS;
        stream->used = 0;
        zs_queue_await(queue, stream->chunk_marks[stream->chunk]);
    }
    char *taken = stream->pinned + stream->chunk * ZS_DEVICE_STAGE_BYTES + stream->used;
    stream->used += (bytes + PINNED_ALIGNMENT - 1) / PINNED_ALIGNMENT * PINNED_ALIGNMENT;
    return zs_queue_is_sound(queue) ? taken : NULL;
}

void *zs_cuda_stage(zs_queue_t *base, size_t bytes)
{
    zs_cuda_queue_t *queue = zs_cuda_queue(base);

    if (!zs_queue_enter(queue)) {
        return NULL;
    }
    void *stage = take_pinned(queue, bytes);
    zs_queue_leave(queue);
    return stage;
}

/* As zs_launch_move(), by the driver's own copies: one for each unbroken piece. */
static void move_pieces(zs_move_t move, zs_buffer_t buffer, size_t offset, uintptr_t packed,
                        size_t bytes)
{
    zs_cuda_queue_t *queue = zs_cuda_queue(buffer.queue);
    CUstream stream = zs_queue_next(queue);

    for (size_t done = 0, step; done < bytes && zs_queue_is_sound(queue); done += step) {
        uintptr_t at = buffer.origin + offset + done;
        step = buffer.layout ? zs_layout_locate(buffer.layout, buffer.origin, offset + done, &at)
                             : bytes;
        step = step < bytes - done ? step : bytes - done;
        if (move == ZS_MOVE_FILL) {
            (void)ZS_QUEUE(queue, cuMemsetD8Async, at, (unsigned char)packed, step, stream);
        } else if (move == ZS_MOVE_PACK) {
            (void)ZS_QUEUE(queue, cuMemcpyAsync, packed + done, at, step, stream);
        } else {
            (void)ZS_QUEUE(queue, cuMemcpyAsync, at, packed + done, step, stream);
        }
    }
}

static bool moves_by_kernel(zs_buffer_t buffer)
{
    return buffer.layout && zs_cuda_has_kernels(buffer.queue);
}

/* With a layout, the device must be able to reach `packed`. */
static void move(zs_move_t direction, zs_buffer_t buffer, size_t offset, const void *packed,
                 size_t bytes)
{
    zs_cuda_queue_t *queue = zs_cuda_queue(buffer.queue);
    uintptr_t to = direction == ZS_MOVE_PACK ? (uintptr_t)packed : buffer.origin + offset;
    uintptr_t from = direction == ZS_MOVE_PACK ? buffer.origin + offset : (uintptr_t)packed;

    if (moves_by_kernel(buffer)) {
        zs_launch_move(queue, direction, buffer, offset, (uintptr_t)packed, bytes);
    } else if (buffer.queue->is_direct) {
        zs_launch_copy_soon(queue, to, from, bytes);
    } else {
        move_pieces(direction, buffer, offset, (uintptr_t)packed, bytes);
    }
}

static void read_through_pinned(zs_buffer_t from, size_t offset, char *to, size_t bytes)
{
    zs_cuda_queue_t *queue = zs_cuda_queue(from.queue);

    for (size_t done = 0, step; done < bytes && zs_queue_is_sound(queue); done += step) {
        step = next_step(done, bytes);
        bool is_direct = is_staged(queue->stream, to);
        char *pinned = is_direct ? to + done : take_pinned(queue, step);
        if (pinned) {
            move(ZS_MOVE_PACK, from, offset + done, pinned, step);
            zs_queue_await(queue, zs_queue_mark(queue));
        }
        if (pinned && !is_direct) {
            // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): there are bytes to read
            memcpy(to + done, pinned, step);
        }
    }
}

void zs_cuda_read(zs_buffer_t from, size_t offset, void *to, size_t bytes)
{
    zs_cuda_queue_t *queue = zs_cuda_queue(from.queue);
    bool was_idle = !queue->stream;

    if (bytes > 0 && zs_queue_enter(queue)) {
        read_through_pinned(from, offset, to, bytes);
        zs_queue_leave(queue);
    }
    if (was_idle) {
        zs_cuda_finish(from.queue);
    }
}

/* A copy is right whether or not `to` is pinned, but a kernel could not reach it. */
void zs_cuda_start_read(zs_buffer_t from, size_t offset, void *to, size_t bytes)
{
    zs_cuda_queue_t *queue = zs_cuda_queue(from.queue);

    if (bytes == 0 || !zs_queue_enter(queue)) {
        return;
    }
    if (from.layout && !from.queue->is_direct) {
        read_through_pinned(from, offset, to, bytes);
    } else {
        move(ZS_MOVE_PACK, from, offset, to, bytes);
    }
    zs_queue_leave(queue);
}

static void write_through_pinned(zs_buffer_t to, size_t offset, const char *from, size_t bytes)
{
    zs_cuda_queue_t *queue = zs_cuda_queue(to.queue);

    for (size_t done = 0, step; done < bytes && zs_queue_is_sound(queue); done += step) {
        step = next_step(done, bytes);
        char *pinned = take_pinned(queue, step);
        if (pinned) {
            memcpy(pinned, from + done, step);
            move(ZS_MOVE_UNPACK, to, offset + done, pinned, step);
        }
    }
}

void zs_cuda_write(zs_buffer_t to, size_t offset, const void *from, size_t bytes)
{
    zs_cuda_queue_t *queue = zs_cuda_queue(to.queue);

    if (bytes == 0 || !zs_queue_enter(queue)) {
        return;
    }
    if (to.queue->is_direct || is_staged(queue->stream, from)) {
        move(ZS_MOVE_UNPACK, to, offset, from, bytes);
    } else {
        write_through_pinned(to, offset, from, bytes);
    }
    zs_queue_leave(queue);
}

void zs_cuda_fill(zs_buffer_t to, size_t offset, unsigned char value, size_t bytes)
{
    zs_cuda_queue_t *queue = zs_cuda_queue(to.queue);

    if (bytes == 0 || !zs_queue_enter(queue)) {
        return;
    }
    if (moves_by_kernel(to)) {
        zs_launch_move(queue, ZS_MOVE_FILL, to, offset, value, bytes);
    } else {
        move_pieces(ZS_MOVE_FILL, to, offset, value, bytes);
    }
    zs_queue_leave(queue);
}
