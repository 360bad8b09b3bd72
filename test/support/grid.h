/* The product's kernels, compiled for the host and run one thread after another. */
#ifndef ZS_TEST_GRID_H
#define ZS_TEST_GRID_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    unsigned x, y, z;
} zs_dim3_t;

typedef struct {
    const char *name;
    size_t parameter_bytes;
    void (*run_thread)(const void *parameter);
} zs_host_kernel_t;

/* Addresses that the running kernel may reach. A window of no bytes serves only one access. */
typedef struct {
    uint64_t base, bytes;
    char *hidden;
    uint64_t *traffic; /* counts the bytes of each access, unless NULL */
} zs_window_t;

typedef struct zs_grid {
    const zs_host_kernel_t *kernel;
    zs_dim3_t blocks, threads;
    bool blocks_backwards, threads_backwards;
    /* Finds the window for an access. Returns false if the access faults, which ends the grid. */
    bool (*open_window)(const struct zs_grid *grid, uint64_t address, size_t bytes, bool is_write,
                        zs_window_t *window);
} zs_grid_t;

/* The last has no name. */
extern const zs_host_kernel_t zs_host_kernels[];

/* One grid at a time. */
void zs_run_grid(const zs_grid_t *grid, const void *parameter);

#ifdef __cplusplus
}
#endif

#endif
