extern "C" {
#include "test/unit/memory/device_grid.h"
}

#include "test/support/unit.h"

namespace
{

struct index_t {
    unsigned x, y;
};

struct permission_t {
    uint64_t start, bytes;
};

struct permissions_t {
    permission_t granted[ZS_MOST_INPUTS];
    unsigned count;
};

index_t threadIdx, blockIdx, blockDim, gridDim;
permissions_t readable, writable;
zs_test_traffic_t traffic;

bool covers(const permissions_t &permissions, uint64_t address, uint64_t bytes)
{
    for (unsigned i = 0; i < permissions.count; i++) {
        const permission_t &permission = permissions.granted[i];
        if (address >= permission.start && address + bytes <= permission.start + permission.bytes) {
            return true;
        }
    }
    return false;
}

__attribute__((noinline)) void *reach(uint64_t address, unsigned bytes, bool is_write)
{
    ZS_REQUIRE(bytes <= 16 && address % bytes == 0, "a misaligned access of %u bytes", bytes);
    ZS_REQUIRE(covers(is_write ? writable : readable, address, bytes),
               "a %s of %u bytes is out of bounds", is_write ? "store" : "load", bytes);
    (is_write ? traffic.written : traffic.read) += bytes;
    traffic.narrow += bytes < 16 ? bytes : 0;
    return (void *)address;
}

/* Backwards, since nothing may depend on the order that a loop would have. */
template <typename Launch>
void run(void (*kernel)(Launch), zs_test_grid_t grid, unsigned rows, const Launch &launch)
{
    gridDim = {grid.blocks, rows};
    blockDim = {grid.threads, 1};
    for (blockIdx.y = rows; blockIdx.y-- > 0;) {
        for (blockIdx.x = grid.blocks; blockIdx.x-- > 0;) {
            for (threadIdx.x = grid.threads; threadIdx.x-- > 0;) {
                kernel(launch);
            }
        }
    }
}

} // namespace

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(threads)
#define ZS_REACH reach
#include "memory/cuda/kernels.cu" // NOLINT(bugprone-suspicious-include)

void zs_grid_forbid_all(void)
{
    readable.count = writable.count = 0;
    traffic = {};
}

void zs_grid_permit(const void *start, size_t bytes, bool is_write)
{
    permissions_t &permissions = is_write ? writable : readable;
    ZS_REQUIRE(permissions.count < ZS_MOST_INPUTS, "too many permissions");
    permissions.granted[permissions.count++] = {(uintptr_t)start, bytes};
}

zs_test_traffic_t zs_grid_traffic(void)
{
    return traffic;
}

static auto reduction_of(zs_type_t type) -> void (*)(zs_reduce_launch_t)
{
#define ZS_KERNEL_CASE(name)                                                                       \
    case ZS_TYPE_##name:                                                                           \
        return zs_reduce_##name;

    switch (type) {
        ZS_EACH_DEVICE_TYPE(ZS_KERNEL_CASE)
    default:
        return nullptr;
    }
}

bool zs_grid_has_type(zs_type_t type)
{
    return reduction_of(type) != nullptr;
}

void zs_grid_reduce(zs_test_grid_t grid, zs_type_t type, const zs_reduce_launch_t *launch)
{
    ZS_REQUIRE(zs_grid_has_type(type), "%s has no kernel", zs_type_name(type));
    run(reduction_of(type), grid, 1, *launch);
}

void zs_grid_copy(zs_test_grid_t grid, unsigned copies, const zs_copy_launch_t *launch)
{
    run(zs_copy, grid, copies, *launch);
}

void zs_grid_move(zs_test_grid_t grid, const zs_move_launch_t *launch)
{
    run(zs_move, grid, 1, *launch);
}
