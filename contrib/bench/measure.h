/* Times one call, and checks it. */
#ifndef ZS_BENCH_MEASURE_H
#define ZS_BENCH_MEASURE_H

#include "bench.h"

typedef struct {
    double seconds;  /* a sample is the slowest rank's time, and this is the median sample */
    long long wrong; /* elements, on all ranks together */
    bool by_zshard;
} result_t;

/* Collective, and only rank 0 gets the result. With ITERATIONS 0, the size decides how many. */
result_t measure(const call_t *call, int warmups, int iterations);

#endif
