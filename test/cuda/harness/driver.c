#include "driver.h"

#include <dlfcn.h>
#include <stdio.h>

struct driver driver;
const zs_stand_in_t *stand_in;

static PFN_cuGetProcAddress_v12000 get_address;

static void *find(const char *name)
{
    void *function = NULL;

    if (get_address(name, &function, DRIVER_VERSION, CU_GET_PROC_ADDRESS_LEGACY_STREAM, NULL) !=
            CUDA_SUCCESS ||
        function == NULL) {
        CHECK_THAT(false, "the driver lacks %s", name);
        die("the tests need a driver for CUDA 12 or later");
    }
    return function;
}

bool driver_load(void)
{
    if (get_address != NULL) {
        return true;
    }

    void *library = dlopen(DRIVER_SONAME, RTLD_NOW);

    get_address = library != NULL ? dlsym(library, "cuGetProcAddress_v2") : NULL;
    if (get_address == NULL) {
        return false;
    }
#define FIND(name, release) driver.name = find(#name);
    DRIVER_FUNCTIONS(FIND)
#undef FIND

    zs_stand_in_fn *controls = dlsym(library, ZS_STAND_IN_SYMBOL);

    stand_in = controls != NULL ? controls() : NULL;
    return true;
}

void driver_require(CUresult result, const char *call)
{
    const char *name = "an unknown error";
    char text[256];

    if (result != CUDA_SUCCESS) {
        driver.cuGetErrorName(result, &name);
        snprintf(text, sizeof(text), "the test's own %s gave %s", call, name);
        die(text);
    }
}
