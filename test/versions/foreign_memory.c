/*
 * For LD_PRELOAD: Open MPI knows a kind of device memory that zshard does not. Its addresses fault
 * when the host touches them, and their bytes lie FOREIGN_BYTES further on.
 */
#include "ompi_config.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "test/mpi/harness/foreign.h"

#if OMPI_MAJOR_VERSION >= 5
#include "opal/constants.h"
#include "opal/mca/accelerator/base/base.h"
#endif

static char *memory;
static atomic_size_t taken;

__attribute__((constructor)) static void map_memory(void)
{
    memory = mmap(NULL, 2 * FOREIGN_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                  -1, 0);
    if (memory == MAP_FAILED ||
        mprotect(memory + FOREIGN_BYTES, FOREIGN_BYTES, PROT_READ | PROT_WRITE) != 0) {
        abort();
    }
}

void *foreign_allocate(size_t bytes)
{
    size_t start = atomic_fetch_add(&taken, (bytes / 64 + 1) * 64);

    return start + bytes <= FOREIGN_BYTES ? memory + start : NULL;
}

static bool is_foreign(const void *address)
{
    return (uintptr_t)address - (uintptr_t)memory < FOREIGN_BYTES;
}

static void *copy(void *to, const void *from, size_t bytes)
{
    return memcpy((char *)to + (is_foreign(to) ? FOREIGN_BYTES : 0),
                  (const char *)from + (is_foreign(from) ? FOREIGN_BYTES : 0), bytes);
}

#if OMPI_MAJOR_VERSION < 5

bool opal_cuda_check_bufs(char *first, char *second)
{
    return is_foreign(first) || is_foreign(second);
}

void *opal_cuda_memcpy_sync(void *to, const void *from, size_t bytes)
{
    return copy(to, from, bytes);
}

#else

static int check_address(const void *address, int *device, uint64_t *flags)
{
    *device = 0;
    *flags = 0;
    return is_foreign(address);
}

static int copy_between(int to_device, int from_device, void *to, const void *from, size_t bytes,
                        opal_accelerator_transfer_type_t type)
{
    (void)to_device;
    (void)from_device;
    (void)type;
    copy(to, from, bytes);
    return OPAL_SUCCESS;
}

/* Only coll components see it, since the others would want streams and events too. */
int mca_base_framework_open(mca_base_framework_t *framework, mca_base_open_flag_t flags)
{
    __typeof__(mca_base_framework_open) *real = dlsym(RTLD_NEXT, __func__);
    opal_accelerator_base_component_t *selected =
        dlsym(RTLD_NEXT, "opal_accelerator_base_selected_component");
    opal_accelerator_base_module_t *module = dlsym(RTLD_NEXT, "opal_accelerator");

    if (strcmp(framework->framework_name, "coll") != 0) {
        return real(framework, flags);
    }
    opal_accelerator_base_component_t usual_component = *selected;
    opal_accelerator_base_module_t usual_module = *module;

    strcpy(selected->base_version.mca_component_name, "rocm");
    module->check_addr = check_address;
    module->mem_copy = copy_between;
    int status = real(framework, flags);
    *selected = usual_component;
    *module = usual_module;
    return status;
}

#endif
