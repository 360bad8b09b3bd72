/* test/cuda/ucx/ makes the installed UCX pass for one with CUDA support, on the stand-in driver. */
#ifndef TEST_CUDA_UCX_MOCK_H
#define TEST_CUDA_UCX_MOCK_H

#include <stdint.h>

typedef struct {
    uint64_t sent, received; /* bytes of device memory */
} zs_mock_ucx_counts_t;

/* Only a process that has the mock preloaded has this symbol, so look it up with dlsym. */
#define ZS_MOCK_UCX_SYMBOL "zs_mock_ucx_counts"
typedef zs_mock_ucx_counts_t zs_mock_ucx_counts_fn(void);

#endif
