/* What the tests of the CUDA kernels share. */
#ifndef ZS_TEST_DEVICE_KERNELS_H
#define ZS_TEST_DEVICE_KERNELS_H

#include "test/support/unit.h"
#include "test/unit/memory/device_grid.h"

enum { VECTOR = 16, GUARD = 0xa5 };

TCase *zs_device_reductions(void);
TCase *zs_device_moves(void);

/* Mostly so few threads that each must stride, and sometimes more than there is work. */
static inline zs_test_grid_t random_grid(uint64_t *seed)
{
    static const zs_test_grid_t grids[] = {{1, 1}, {1, 2}, {3, 1},  {2, 3},
                                           {1, 7}, {5, 3}, {3, 32}, {1, ZS_BLOCK_THREADS}};
    return grids[zs_test_random(seed) % (sizeof(grids) / sizeof(*grids))];
}

#endif
