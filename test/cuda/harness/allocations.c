/* Each kind of CUDA memory. The caller's context is as it was after every function here. */
#include "devices.h"

static CUmemAllocationProp properties_on(CUdevice device)
{
    return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
}

/* Virtual memory comes in whole granules. */
static size_t mapped_bytes(const struct allocation *allocation)
{
    CUmemAllocationProp properties = properties_on(device_of(&allocation->place));
    size_t granule;

    MUST(cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    return (allocation->bytes + granule - 1) / granule * granule;
}

static CUdeviceptr map_virtual(const struct allocation *allocation)
{
    CUmemAllocationProp properties = properties_on(device_of(&allocation->place));
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t bytes = mapped_bytes(allocation);
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;

    MUST(cuMemAddressReserve(&address, bytes, 0, 0, 0));
    MUST(cuMemCreate(&handle, bytes, &properties, 0));
    MUST(cuMemMap(address, bytes, 0, handle, 0));
    MUST(cuMemRelease(handle));
    MUST(cuMemSetAccess(address, bytes, &access, 1));
    return address;
}

static void allocate_memory(struct allocation *allocation)
{
    if (allocation->place.kind == MANAGED && !managed_memory_is_allowed()) {
        allocation->place.kind = PLAIN;
    }

    CUcontext before = context_switch(context_of(&allocation->place));
    CUdeviceptr address = 0;
    void *pinned = NULL;

    switch (allocation->place.kind) {
    case PINNED:
        MUST(cuMemHostAlloc(&pinned, allocation->bytes, 0));
        break;
    case POOLED:
        MUST(cuMemAllocAsync(&address, allocation->bytes, NULL));
        break;
    case VIRTUAL:
        address = map_virtual(allocation);
        break;
    case MANAGED:
        MUST(cuMemAllocManaged(&address, allocation->bytes, CU_MEM_ATTACH_GLOBAL));
        break;
    default:
        MUST(cuMemAlloc(&address, allocation->bytes));
        break;
    }
    allocation->start = pinned != NULL ? pinned : (void *)address;
    context_switch(before);
}

static void free_memory(const struct allocation *allocation)
{
    if (context_is_destroyed(&allocation->place)) {
        return;
    }

    CUcontext before = context_switch(context_of(&allocation->place));
    CUdeviceptr address = (CUdeviceptr)allocation->start;

    switch (allocation->place.kind) {
    case PINNED:
        MUST(cuMemFreeHost(allocation->start));
        break;
    case POOLED:
        MUST(cuMemFreeAsync(address, NULL));
        MUST(cuStreamSynchronize(NULL));
        break;
    case VIRTUAL:
        MUST(cuStreamSynchronize(NULL));
        MUST(cuMemUnmap(address, mapped_bytes(allocation)));
        MUST(cuMemAddressFree(address, mapped_bytes(allocation)));
        break;
    default:
        MUST(cuMemFree(address));
        break;
    }
    context_switch(before);
}

/* From pageable memory this returns once the driver has its own copy. */
static void write_memory(const struct place *place, void *to, const void *from, size_t bytes)
{
    CUcontext before = context_switch(context_of(place));

    MUST(cuMemcpyHtoD((CUdeviceptr)to, from, bytes));
    context_switch(before);
}

/* Stream 0 does not wait for non-blocking streams, and so not for zshard's. */
static void settle_memory(const struct place *place)
{
    CUcontext before = context_switch(context_of(place));

    MUST(cuStreamSynchronize(NULL));
    context_switch(before);
}

static void read_memory(const struct place *place, void *to, const void *from, size_t bytes)
{
    CUcontext before = context_switch(context_of(place));
    CUstream stream;

    MUST(cuStreamSynchronize(NULL));
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    MUST(cuMemcpyDtoHAsync(to, (CUdeviceptr)from, bytes, stream));
    MUST(cuStreamSynchronize(stream));
    MUST(cuStreamDestroy(stream));
    context_switch(before);
}

static bool is_stand_in(void)
{
    return driver_load() && stand_in != NULL;
}

__attribute__((constructor)) static void offer_gpu_support(void)
{
    static const struct gpu_support support = {
        .open = devices_open,
        .close = devices_close,
        .is_stand_in = is_stand_in,
        .allocate = allocate_memory,
        .free = free_memory,
        .write = write_memory,
        .settle = settle_memory,
        .read = read_memory,
    };

    gpu_support = &support;
}
