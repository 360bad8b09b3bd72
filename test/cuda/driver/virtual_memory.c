/* Reservations of addresses, the memory that is mapped into them, and access to it. */
#include "test/cuda/driver/ranges.h"

enum { GRANULARITY = 2 << 20 };

/* A span of the arena. A reservation uses only its addresses, and a backing only its bytes. */
typedef struct {
    zs_object_t object;
    uint64_t base, bytes;
    CUdevice device;
    int mappings;
} span_t;

static void free_reservation(zs_object_t *object)
{
    zs_arena_give_back(((span_t *)object)->base);
}

static void free_backing(zs_object_t *object)
{
    span_t *backing = (span_t *)object;
    zs_process.counts.device_bytes[backing->device] -= backing->bytes;
    zs_arena_give_back(backing->base);
}

static void free_if_unused(span_t *backing)
{
    if (backing->object.released && backing->mappings == 0) {
        zs_object_destroy(&backing->object);
    }
}

static void unmap(zs_object_t *object)
{
    zs_range_t *range = (zs_range_t *)object;
    span_t *backing = range->backing;
    zs_range_forget(range);
    backing->mappings--;
    free_if_unused(backing);
}

static const zs_class_t reservation_class = {"address reservation", free_reservation};
static const zs_class_t backing_class = {"cuMemCreate allocation", free_backing};
static const zs_class_t mapping_class = {"cuMemMap mapping", unmap};

static bool is_granular(size_t bytes)
{
    return bytes != 0 && bytes % GRANULARITY == 0;
}

static CUresult check_location(CUmemLocation location)
{
    if (location.type != CU_MEM_LOCATION_TYPE_DEVICE) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return zs_is_device(location.id) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult check_properties(const CUmemAllocationProp *properties)
{
    return properties && properties->type == CU_MEM_ALLOCATION_TYPE_PINNED
               ? check_location(properties->location)
               : CUDA_ERROR_INVALID_VALUE;
}

static span_t *create_span(const zs_class_t *class, size_t bytes, size_t alignment)
{
    uint64_t base = zs_arena_take(bytes, alignment);
    if (!base) {
        return NULL;
    }
    span_t *span = zs_object_create(class, NULL, sizeof *span);
    span->base = base;
    span->bytes = bytes;
    return span;
}

static span_t *reservation_around(uint64_t address, size_t bytes)
{
    span_t *span = zs_object_next(&reservation_class, NULL);
    while (span && address - span->base >= span->bytes) {
        span = zs_object_next(&reservation_class, span);
    }
    return span && bytes <= span->base + span->bytes - address ? span : NULL;
}

static bool is_whole_mappings(uint64_t address, size_t bytes)
{
    uint64_t next = address;
    while (next - address < bytes) {
        const zs_range_t *range = zs_range_at(next);
        if (!range || range->kind != ZS_RANGE_VIRTUAL || range->base != next) {
            return false;
        }
        next += range->bytes;
    }
    return bytes != 0 && next - address == bytes;
}

CUresult zs_cuMemGetAllocationGranularity(size_t *granularity,
                                          const CUmemAllocationProp *properties,
                                          CUmemAllocationGranularity_flags option)
{
    (void)option; /* the least is also the best */
    CUresult result = granularity ? check_properties(properties) : CUDA_ERROR_INVALID_VALUE;
    if (result == CUDA_SUCCESS) {
        *granularity = GRANULARITY;
    }
    return result;
}

CUresult zs_cuMemAddressReserve(CUdeviceptr *address, size_t bytes, size_t alignment,
                                CUdeviceptr hint, unsigned long long flags)
{
    (void)hint;
    if (!address || !is_granular(bytes) || alignment & (alignment - 1) || flags != 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    const span_t *reservation =
        create_span(&reservation_class, bytes, alignment > GRANULARITY ? alignment : GRANULARITY);
    if (!reservation) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = reservation->base;
    return CUDA_SUCCESS;
}

CUresult zs_cuMemAddressFree(CUdeviceptr address, size_t bytes)
{
    span_t *reservation = reservation_around(address, bytes);
    if (!reservation || reservation->bytes != bytes || zs_range_overlapping(address, bytes)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    zs_object_destroy(&reservation->object);
    return CUDA_SUCCESS;
}

CUresult zs_cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                        const CUmemAllocationProp *properties, unsigned long long flags)
{
    if (!handle || !is_granular(bytes) || flags != 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    CUresult result = check_properties(properties);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    CUdevice device = properties->location.id;
    span_t *backing =
        zs_device_has_room(device, bytes) ? create_span(&backing_class, bytes, 0) : NULL;
    if (!backing) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    backing->device = device;
    zs_process.counts.device_bytes[device] += bytes;
    zs_fill_with_garbage(zs_arena_hidden(backing->base), bytes);
    *handle = backing->object.handle;
    return CUDA_SUCCESS;
}

CUresult zs_cuMemRelease(CUmemGenericAllocationHandle handle)
{
    span_t *backing = zs_object_find(&backing_class, handle);
    if (!backing) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    zs_object_release(&backing->object);
    free_if_unused(backing);
    return CUDA_SUCCESS;
}

CUresult zs_cuMemMap(CUdeviceptr address, size_t bytes, size_t offset,
                     CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    span_t *backing = zs_object_find(&backing_class, handle);
    if (!backing || !is_granular(address) || !is_granular(bytes) || bytes > backing->bytes ||
        offset != 0 || flags != 0 || !reservation_around(address, bytes) ||
        zs_range_overlapping(address, bytes)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    zs_range_t *range = zs_range_create(&mapping_class, NULL, ZS_RANGE_VIRTUAL, address, bytes);
    range->device = backing->device;
    range->hidden = zs_arena_hidden(backing->base);
    range->backing = backing;
    backing->mappings++;
    return CUDA_SUCCESS;
}

/* It need not wait for queued work, and so does not. */
CUresult zs_cuMemUnmap(CUdeviceptr address, size_t bytes)
{
    if (!is_whole_mappings(address, bytes)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    zs_range_t *range;
    while ((range = zs_range_overlapping(address, bytes))) {
        zs_object_destroy(&range->object);
    }
    return CUDA_SUCCESS;
}

static CUresult grant(zs_range_t *range, const CUmemAccessDesc *access)
{
    CUresult result = check_location(access->location);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    CUdevice device = access->location.id;
    if (device != range->device && !zs_are_peers(device, range->device)) {
        return CUDA_ERROR_INVALID_DEVICE;
    }
    unsigned bit = 1U << device;
    range->readers &= ~bit;
    range->writers &= ~bit;
    range->readers |= access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE ? bit : 0;
    range->writers |= access->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE ? bit : 0;
    return CUDA_SUCCESS;
}

CUresult zs_cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc *grants,
                           size_t count)
{
    if (!grants || count == 0 || !is_whole_mappings(address, bytes)) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    for (uint64_t next = address; next < address + bytes;) {
        zs_range_t *range = zs_range_at(next);
        for (size_t i = 0; i < count; i++) {
            CUresult result = grant(range, &grants[i]);
            if (result != CUDA_SUCCESS) {
                return result;
            }
        }
        next += range->bytes;
    }
    return CUDA_SUCCESS;
}
