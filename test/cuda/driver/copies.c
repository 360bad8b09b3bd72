/* Copies and fills. Each returns as early as "API synchronization behavior" allows. */
#include <string.h>

#include "test/cuda/driver/ranges.h"
#include "test/cuda/driver/work.h"

typedef enum { FROM_HOST, TO_HOST, ON_DEVICE } direction_t;

/* One end of a copy. The id notices memory that was freed and allocated again meanwhile. */
typedef struct {
    uint64_t address;
    uintptr_t id; /* 0 for pageable memory */
} end_t;

typedef struct {
    end_t to, from;
    size_t bytes;
    bool within_host;
    char staged[]; /* a pageable source, as it was at the call */
} copy_t;

typedef struct {
    end_t to;
    size_t bytes;
    unsigned char value;
} fill_t;

static CUresult find_end(uint64_t address, size_t bytes, const zs_range_t **range)
{
    *range = zs_range_at(address);
    bool is_valid = *range ? zs_range_covers(*range, address, bytes)
                           : address != 0 && !zs_arena_contains(address);
    if (!is_valid) {
        zs_violation("%zu bytes at %p are freed or out of bounds", bytes, (void *)address);
        return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

static end_t end_in(const zs_range_t *range, uint64_t address)
{
    return (end_t){address, range ? range->object.handle : 0};
}

/* Where byte `done` of an end is, or NULL after a fault. Cuts `bytes` to what lies there. */
static char *locate(CUcontext context, end_t end, size_t done, bool is_write, size_t *bytes)
{
    uint64_t address = end.address + done;
    if (end.id == 0) {
        return (char *)address;
    }
    const zs_range_t *range = zs_range_overlapping(address, 1);
    const char *why = range && done == 0 && range->object.handle != end.id
                          ? "it was freed, and its address used again"
                          : zs_why_unusable(range, is_write);
    if (!range || why) {
        zs_fault(context, CUDA_ERROR_ILLEGAL_ADDRESS, "a copy or fill", address, is_write, why);
        return NULL;
    }
    size_t offset = address - range->base;
    if (*bytes > range->bytes - offset) {
        *bytes = range->bytes - offset;
    }
    return range->hidden + offset;
}

static void count_traffic(end_t end, bool is_write, size_t bytes)
{
    uint64_t *count =
        zs_traffic_count(end.id ? zs_range_overlapping(end.address, 1) : NULL, is_write);
    if (count) {
        *count += bytes;
    }
}

static bool attempt_copy(CUcontext context, void *arguments)
{
    const copy_t *copy = arguments;
    size_t done = 0;
    while (done < copy->bytes && context->poison == CUDA_SUCCESS) {
        size_t bytes = copy->bytes - done;
        const char *from = locate(context, copy->from, done, false, &bytes);
        char *to = locate(context, copy->to, done, true, &bytes);
        if (from && to) {
            memmove(to, from, bytes);
            done += bytes;
        }
    }
    if (!copy->within_host) {
        count_traffic(copy->from, false, done);
        count_traffic(copy->to, true, done);
    }
    return true;
}

static bool is_managed(const zs_range_t *range)
{
    return range && range->kind == ZS_RANGE_MANAGED;
}

static bool ends_before_return(const zs_range_t *to, const zs_range_t *from, bool is_async)
{
    if (!to || (zs_range_is_host(to) && zs_range_is_host(from))) {
        return true;
    }
    bool from_pinned = from && zs_range_is_host(from);
    return !is_async && (zs_range_is_host(to) || from_pinned || is_managed(to) || is_managed(from));
}

static CUresult submit_copy(uint64_t to, uint64_t from, size_t bytes, CUstream stream,
                            bool is_async)
{
    zs_queue_t *queue;
    CUresult result = zs_stream_queue(stream, &queue);
    if (result != CUDA_SUCCESS || bytes == 0) {
        return result;
    }
    if (!is_async && !zs_range_at(from)) {
        /* Documented: the stream is waited for before pageable memory is staged. */
        result = zs_synchronise_queue(queue);
    }
    const zs_range_t *target, *source;
    if (result == CUDA_SUCCESS) {
        result = find_end(to, bytes, &target);
    }
    if (result == CUDA_SUCCESS) {
        result = find_end(from, bytes, &source);
    }
    if (result != CUDA_SUCCESS) {
        return result;
    }
    if (to - from < bytes || from - to < bytes) {
        zs_violation("a copy of %zu bytes from %p overlaps its target", bytes, (void *)from);
        return CUDA_ERROR_INVALID_VALUE;
    }

    bool waits = ends_before_return(target, source, is_async);
    size_t staged = !source && !waits ? bytes : 0;
    copy_t *copy = zs_submit(queue, attempt_copy, sizeof *copy + staged);
    *copy = (copy_t){end_in(target, to), end_in(source, from), bytes,
                     zs_range_is_host(target) && zs_range_is_host(source)};
    if (staged) {
        copy->from.address = (uintptr_t)memcpy(copy->staged, (void *)from, staged);
    }
    return waits ? zs_synchronise_queue(queue) : CUDA_SUCCESS;
}

CUresult zs_cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return submit_copy(to, from, bytes, stream, true);
}

CUresult zs_cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return submit_copy(to, from, bytes, CU_STREAM_LEGACY, false);
}

/* For the calls that name a direction. A device can address pinned memory too. */
static CUresult submit_directed(direction_t direction, uint64_t to, uint64_t from, size_t bytes,
                                CUstream stream, bool is_async)
{
    bool to_fits = direction == TO_HOST ? !zs_arena_contains(to) : zs_range_at(to) != NULL;
    bool from_fits = direction == FROM_HOST ? !zs_arena_contains(from) : zs_range_at(from) != NULL;
    return bytes == 0 || (to_fits && from_fits) ? submit_copy(to, from, bytes, stream, is_async)
                                                : CUDA_ERROR_INVALID_VALUE;
}

CUresult zs_cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes)
{
    return submit_directed(FROM_HOST, to, (uintptr_t)from, bytes, CU_STREAM_LEGACY, false);
}

CUresult zs_cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes)
{
    return submit_directed(TO_HOST, (uintptr_t)to, from, bytes, CU_STREAM_LEGACY, false);
}

CUresult zs_cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    return submit_directed(ON_DEVICE, to, from, bytes, CU_STREAM_LEGACY, false);
}

CUresult zs_cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    return submit_directed(FROM_HOST, to, (uintptr_t)from, bytes, stream, true);
}

CUresult zs_cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return submit_directed(TO_HOST, (uintptr_t)to, from, bytes, stream, true);
}

CUresult zs_cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return submit_directed(ON_DEVICE, to, from, bytes, stream, true);
}

static bool attempt_fill(CUcontext context, void *arguments)
{
    const fill_t *fill = arguments;
    size_t done = 0;
    while (done < fill->bytes && context->poison == CUDA_SUCCESS) {
        size_t bytes = fill->bytes - done;
        char *to = locate(context, fill->to, done, true, &bytes);
        if (to) {
            memset(to, fill->value, bytes);
            done += bytes;
        }
    }
    count_traffic(fill->to, true, done);
    return true;
}

CUresult zs_cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    zs_queue_t *queue;
    CUresult result = zs_stream_queue(stream, &queue);
    if (result != CUDA_SUCCESS || bytes == 0) {
        return result;
    }
    const zs_range_t *range;
    result = find_end(to, bytes, &range);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    /* A fill may be a kernel. */
    if (!range || zs_why_unreachable(range, queue->context, true)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    fill_t *fill = zs_submit(queue, attempt_fill, sizeof *fill);
    *fill = (fill_t){end_in(range, to), bytes, value};
    return CUDA_SUCCESS;
}

CUresult zs_cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t bytes)
{
    CUresult result = zs_cuMemsetD8Async(to, value, bytes, CU_STREAM_LEGACY);
    bool host_can_see = bytes > 0 && !zs_arena_contains(to);
    return result == CUDA_SUCCESS && host_can_see ? zs_cuStreamSynchronize(CU_STREAM_LEGACY)
                                                  : result;
}
