/* Our own device memory, other processes' as mapped here, and pins on host memory. */
#include <string.h>

#include "memory/cuda/queue.h"

/* The driver packs smaller allocations into one page, all of which IPC would then share. */
#define PAGE_BYTES ((size_t)2 << 20)

_Static_assert(sizeof(zs_device_handle_t) == sizeof(CUipcMemHandle), "a handle is the driver's");

/* Makes one driver call in the device's context, if that is still there. Gives its success. */
#define IN_CONTEXT(device, function, ...)                                                          \
    ({                                                                                             \
        zs_device_error_t ignored = {0};                                                           \
        bool is_done = zs_context_push_if_alive(zs_context_of(device), &ignored);                  \
        if (is_done) {                                                                             \
            is_done = zs_cuda.function(__VA_ARGS__) == CUDA_SUCCESS;                               \
            zs_context_pop(&ignored);                                                              \
        }                                                                                          \
        is_done;                                                                                   \
    })

size_t zs_cuda_free_bytes(zs_device_t *device)
{
    size_t available = 0;
    size_t total = 0;

    return IN_CONTEXT(device, cuMemGetInfo, &available, &total) ? available : SIZE_MAX;
}

void *zs_cuda_allocate(zs_queue_t *base, size_t bytes)
{
    zs_cuda_queue_t *queue = zs_cuda_queue(base);
    CUdeviceptr address = 0;

    if (!zs_queue_is_sound(queue) || !zs_context_push(queue->context, &base->error)) {
        return NULL;
    }
    CUresult result =
        zs_cuda.cuMemAlloc(&address, (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES);
    if (result != CUDA_ERROR_OUT_OF_MEMORY) {
        zs_cuda_check(&base->error, "cuMemAlloc", result);
    }
    zs_context_pop(&base->error);
    return result == CUDA_SUCCESS ? (void *)address : NULL;
}

void zs_cuda_free(zs_device_t *device, void *base)
{
    IN_CONTEXT(device, cuMemFree, (CUdeviceptr)base);
}

bool zs_cuda_share(zs_device_t *device, void *base, zs_device_handle_t *handle)
{
    CUipcMemHandle own = {0};
    bool is_shared = IN_CONTEXT(device, cuIpcGetMemHandle, &own, (CUdeviceptr)base);

    memcpy(handle, &own, sizeof own);
    return is_shared;
}

void *zs_cuda_map(zs_device_t *device, const zs_device_handle_t *handle)
{
    CUipcMemHandle theirs;
    CUdeviceptr base = 0;

    memcpy(&theirs, handle, sizeof theirs);
    return IN_CONTEXT(device, cuIpcOpenMemHandle, &base, theirs, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
               ? (void *)base
               : NULL;
}

void zs_cuda_unmap(zs_device_t *device, void *base)
{
    IN_CONTEXT(device, cuIpcCloseMemHandle, (CUdeviceptr)base);
}

/* Portable, so that it serves the process's other devices too. */
bool zs_cuda_pin(zs_device_t *device, void *host, size_t bytes)
{
    return IN_CONTEXT(device, cuMemHostRegister, host, bytes, CU_MEMHOSTREGISTER_PORTABLE);
}

void zs_cuda_unpin(zs_device_t *device, void *host)
{
    IN_CONTEXT(device, cuMemHostUnregister, host);
}
