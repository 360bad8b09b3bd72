/* Loads the driver with dlopen, so that one binary runs with and without it. */
#include "memory/cuda/driver.h"

#include <dlfcn.h>

/* A later version would hand out other signatures. */
enum { DRIVER_VERSION = 12000 };

zs_cuda_driver_t zs_cuda;

static bool find(PFN_cuGetProcAddress_v12000 get, const char *name, void **function)
{
    return get(name, function, DRIVER_VERSION, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL) ==
               CUDA_SUCCESS &&
           *function;
}

bool zs_cuda_load(void)
{
    /* Never closed: the program may be using it. */
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    PFN_cuGetProcAddress_v12000 get = library ? dlsym(library, "cuGetProcAddress_v2") : NULL;
    bool is_whole = get != NULL;

#define FIND(name, version) is_whole = is_whole && find(get, #name, (void **)&zs_cuda.name);
    ZS_CUDA_FUNCTIONS(FIND)
#undef FIND
    return is_whole;
}

bool zs_cuda_check(zs_device_error_t *error, const char *function, CUresult result)
{
    if (result != CUDA_SUCCESS && !error->function) {
        error->function = function;
        if (zs_cuda.cuGetErrorName(result, &error->reason) != CUDA_SUCCESS) {
            error->reason = "an unknown error";
        }
    }
    return result == CUDA_SUCCESS;
}
