/* Device memory of one process, opened in another. */
#include <string.h>

#include "test/cuda/driver/ranges.h"
#include "test/cuda/driver/work.h"

_Static_assert(sizeof(zs_export_t) <= CU_IPC_HANDLE_SIZE, "an export fits in a handle");

static void close_mapping(zs_object_t *object)
{
    zs_range_t *range = (zs_range_t *)object;
    zs_range_forget(range);
    zs_import_close(&range->import);
    zs_arena_give_back(range->base);
}

static const zs_class_t mapping_class = {"IPC mapping", close_mapping};

/* An address inside an allocation gives the handle of its base, and no warning. */
CUresult zs_cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    if (zs_process.ipc_denied) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    const zs_range_t *range = zs_range_at(address);
    if (!handle || !range || range->kind != ZS_RANGE_DEVICE) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    zs_export_t export = zs_arena_export(range->base, range->bytes, range->device);
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &export, sizeof export);
    return CUDA_SUCCESS;
}

/* Gives the context's mapping of the source, or NULL. */
static CUresult find_mapping(CUcontext context, const zs_export_t *source, zs_range_t **found)
{
    *found = NULL;
    for (zs_range_t *range = zs_object_next(&mapping_class, NULL); range;
         range = zs_object_next(&mapping_class, range)) {
        const zs_export_t *other = &range->import.source;
        if (other->pid != source->pid || other->device != source->device ||
            range->object.context->device != context->device) {
            continue;
        }
        /* Of a device's contexts, only one may open what one device of a process exports. */
        if (range->object.context != context) {
            return CUDA_ERROR_INVALID_CONTEXT;
        }
        if (other->token == source->token && zs_import_is_live(&range->import)) {
            *found = range;
        }
    }
    return CUDA_SUCCESS;
}

static CUresult map(CUcontext context, const zs_export_t *source, unsigned flags,
                    zs_range_t **mapped)
{
    zs_import_t import;
    CUresult result = zs_import_open(source, &import);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    if (source->device != context->device && !(flags & CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS &&
                                               zs_are_peers(context->device, source->device))) {
        zs_import_close(&import);
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    }
    uint64_t base = zs_arena_take(source->bytes, 0);
    if (!base) {
        zs_import_close(&import);
        return CUDA_ERROR_MAP_FAILED;
    }
    zs_range_t *range =
        zs_range_create(&mapping_class, context, ZS_RANGE_IMPORTED, base, source->bytes);
    range->device = source->device;
    range->hidden = import.hidden;
    range->import = import;
    *mapped = range;
    return CUDA_SUCCESS;
}

CUresult zs_cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    if (zs_process.ipc_denied) {
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    if (!address || flags & ~(unsigned)CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    zs_export_t source;
    memcpy(&source, &handle, sizeof source);
    zs_range_t *range;
    CUresult result = find_mapping(zs_current_context(), &source, &range);
    if (result == CUDA_SUCCESS && !range) {
        result = map(zs_current_context(), &source, flags, &range);
    }
    if (result == CUDA_SUCCESS) {
        range->opens++;
        *address = range->base;
    }
    return result;
}

CUresult zs_cuIpcCloseMemHandle(CUdeviceptr address)
{
    zs_range_t *range = zs_range_at(address);
    if (!range || range->kind != ZS_RANGE_IMPORTED || range->base != address) {
        zs_violation("%#llx is closed, but is no IPC mapping's base", address);
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (range->object.context != zs_current_context()) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    if (--range->opens > 0) {
        return CUDA_SUCCESS;
    }
    /* A wait is neither promised nor ruled out. So there is one, too late to save queued work. */
    zs_object_destroy(&range->object);
    return zs_synchronise_context(zs_current_context());
}
