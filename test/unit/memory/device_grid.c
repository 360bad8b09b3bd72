#include "test/unit/memory/device_grid.h"

#include <string.h>

#include "test/support/grid.h"
#include "test/support/unit.h"

typedef struct {
    struct {
        uint64_t start, bytes;
    } granted[ZS_MOST_INPUTS];
    unsigned count;
} permissions_t;

static permissions_t readable, writable;
static zs_test_traffic_t traffic;

static bool covers(const permissions_t *permissions, uint64_t address, uint64_t bytes)
{
    for (unsigned i = 0; i < permissions->count; i++) {
        uint64_t start = permissions->granted[i].start;
        if (address >= start && address + bytes <= start + permissions->granted[i].bytes) {
            return true;
        }
    }
    return false;
}

static bool check_access(const zs_grid_t *grid, uint64_t address, size_t bytes, bool is_write,
                         zs_window_t *window)
{
    (void)grid;
    ZS_REQUIRE(bytes <= 16 && address % bytes == 0, "a misaligned access of %zu bytes", bytes);
    ZS_REQUIRE(covers(is_write ? &writable : &readable, address, bytes),
               "a %s of %zu bytes is out of bounds", is_write ? "store" : "load", bytes);
    *(is_write ? &traffic.written : &traffic.read) += bytes;
    traffic.narrow += bytes < 16 ? bytes : 0;
    *window = (zs_window_t){.base = address, .hidden = (char *)(uintptr_t)address};
    return true;
}

static const zs_host_kernel_t *find_kernel(const char *name)
{
    for (const zs_host_kernel_t *kernel = zs_host_kernels; kernel->name; kernel++) {
        if (strcmp(kernel->name, name) == 0) {
            return kernel;
        }
    }
    return NULL;
}

/* Backwards, since nothing may depend on the order that a loop would have. */
static void run(const char *name, zs_test_grid_t size, unsigned rows, const void *launch)
{
    zs_grid_t grid = {.kernel = find_kernel(name),
                      .blocks = {size.blocks, rows, 1},
                      .threads = {size.threads, 1, 1},
                      .blocks_backwards = true,
                      .threads_backwards = true,
                      .open_window = check_access};

    ZS_REQUIRE(grid.kernel, "there is no kernel %s", name);
    zs_run_grid(&grid, launch);
}

void zs_grid_forbid_all(void)
{
    readable.count = writable.count = 0;
    traffic = (zs_test_traffic_t){0};
}

void zs_grid_permit(const void *start, size_t bytes, bool is_write)
{
    permissions_t *permissions = is_write ? &writable : &readable;

    ZS_REQUIRE(permissions->count < ZS_MOST_INPUTS, "too many permissions");
    permissions->granted[permissions->count].start = (uintptr_t)start;
    permissions->granted[permissions->count++].bytes = bytes;
}

zs_test_traffic_t zs_grid_traffic(void)
{
    return traffic;
}

#define KERNEL_NAME(type) [ZS_TYPE_##type] = "zs_reduce_" #type,

static const char *const reductions[ZS_TYPE_COUNT] = {ZS_EACH_DEVICE_TYPE(KERNEL_NAME)};

bool zs_grid_has_type(zs_type_t type)
{
    return reductions[type] != NULL;
}

void zs_grid_reduce(zs_test_grid_t grid, zs_type_t type, const zs_reduce_launch_t *launch)
{
    ZS_REQUIRE(zs_grid_has_type(type), "%s has no kernel", zs_type_name(type));
    run(reductions[type], grid, 1, launch);
}

void zs_grid_copy(zs_test_grid_t grid, unsigned copies, const zs_copy_launch_t *launch)
{
    run("zs_copy", grid, copies, launch);
}

void zs_grid_scan(zs_test_grid_t grid, const zs_scan_launch_t *launch)
{
    run("zs_scan", grid, 1, launch);
}

void zs_grid_move(zs_test_grid_t grid, const zs_move_launch_t *launch)
{
    run("zs_move", grid, 1, launch);
}
