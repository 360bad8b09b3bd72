#include "memory/cuda/survey.h"

#include <dlfcn.h>
#include <stdio.h>

#include "memory/cuda/driver.h"

const int zs_cuda_toolkit = CUDA_VERSION;

static bool describe(void *library, int ordinal, zs_surveyed_device_t *found,
                     zs_device_error_t *error)
{
    PFN_cuDeviceGetName_v2000 get_name = dlsym(library, "cuDeviceGetName");
    CUdevice device;
    int major, minor;

    if (!ZS_CUDA(error, cuDeviceGet, &device, ordinal) ||
        !zs_cuda_check(error, "cuDeviceGetName",
                       get_name(found->name, sizeof found->name - 1, device)) ||
        !ZS_CUDA(error, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                 device) ||
        !ZS_CUDA(error, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                 device)) {
        return false;
    }
    found->capability = major * 10 + minor;
    return ZS_CUDA(error, cuDeviceTotalMem, &found->bytes, device);
}

static void list_devices(void *library, zs_cuda_survey_t *found, zs_device_error_t *error)
{
    PFN_cuInit_v2000 init = dlsym(library, "cuInit");
    PFN_cuDeviceGetCount_v2000 get_count = dlsym(library, "cuDeviceGetCount");
    CUresult result = init(0);
    int count = 0;

    if (result == CUDA_ERROR_NO_DEVICE || !zs_cuda_check(error, "cuInit", result) ||
        !zs_cuda_check(error, "cuDeviceGetCount", get_count(&count))) {
        return;
    }
    for (int i = 0; i < count && i < ZS_MOST_SURVEYED_DEVICES; i++) {
        if (!describe(library, i, &found->devices[i], error)) {
            return;
        }
        found->device_count++;
    }
}

/* By symbol, since a driver that is too old has no table of entry points that we could use. */
void zs_cuda_survey(zs_cuda_survey_t *found)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    PFN_cuDriverGetVersion_v2020 get_version =
        library ? dlsym(library, "cuDriverGetVersion") : NULL;
    zs_device_error_t error = {0};

    /* The Toolkit's stub, which is only for linking, fails here. */
    if (!get_version || get_version(&found->driver) != CUDA_SUCCESS) {
        found->driver = 0;
        return;
    }
    found->is_whole = zs_cuda_load();
    if (found->is_whole) {
        list_devices(library, found, &error);
    }
    if (error.function) {
        snprintf(found->error, sizeof found->error, "%s gave %s", error.function, error.reason);
    }
}
