/* What the driver tells about an address. */
#include "test/cuda/driver/ranges.h"

/* Memory that the driver does not know has zeroes for attributes. */
static CUresult describe(const zs_range_t *range, CUpointer_attribute attribute, uint64_t address,
                         void *value)
{
    if (!value) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    unsigned type = zs_range_is_host(range) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = range ? range->object.context : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = range ? type : 0;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = range ? address : 0;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(void **)value = range && !zs_arena_contains(address) ? (void *)address : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = range ? range->object.handle : 0;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = range && range->kind == ZS_RANGE_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = range ? range->device : 0;
        break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(unsigned *)value = range && range->kind == ZS_RANGE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = range ? range->base : 0;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = range ? range->bytes : 0;
        break;
    default:
        zs_violation("pointer attribute %d is not modelled", (int)attribute);
        return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult zs_cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    const zs_range_t *range = zs_range_at(address);
    if (!range || (attribute == CU_POINTER_ATTRIBUTE_HOST_POINTER && zs_arena_contains(address))) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    return describe(range, attribute, address, value);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is CUDA's
CUresult zs_cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                                   CUdeviceptr address)
{
    if (count == 0 || !attributes || !values) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    const zs_range_t *range = zs_range_at(address);
    CUresult result = CUDA_SUCCESS;
    for (unsigned i = 0; i < count && result == CUDA_SUCCESS; i++) {
        result = describe(range, attributes[i], address, values[i]);
    }
    return result;
}

CUresult zs_cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *bytes, CUdeviceptr address)
{
    const zs_range_t *range = zs_range_at(address);
    if (!range) {
        return CUDA_ERROR_NOT_FOUND;
    }
    if (base) {
        *base = range->base;
    }
    if (bytes) {
        *bytes = range->bytes;
    }
    return CUDA_SUCCESS;
}
