/* Launches the CUDA kernels on support/grid.h, and checks their every access to memory. */
#ifndef ZS_TEST_DEVICE_GRID_H
#define ZS_TEST_DEVICE_GRID_H

#include <stdbool.h>
#include <stddef.h>

#include "memory/cuda/launch.h"
#include "memory/element.h"

typedef struct {
    unsigned blocks, threads;
} zs_test_grid_t;

/* Since the last zs_grid_forbid_all(). */
typedef struct {
    size_t read, written;
    size_t narrow; /* of both, the bytes that moved fewer than 16 at a time */
} zs_test_traffic_t;

/* An access that is misaligned, or that no one permission covers, fails the test. */
void zs_grid_forbid_all(void);
void zs_grid_permit(const void *start, size_t bytes, bool is_write);
zs_test_traffic_t zs_grid_traffic(void);

bool zs_grid_has_type(zs_type_t type);
void zs_grid_reduce(zs_test_grid_t grid, zs_type_t type, const zs_reduce_launch_t *launch);
void zs_grid_copy(zs_test_grid_t grid, unsigned copies, const zs_copy_launch_t *launch);
void zs_grid_scan(zs_test_grid_t grid, const zs_scan_launch_t *launch);
void zs_grid_move(zs_test_grid_t grid, const zs_move_launch_t *launch);

#endif
