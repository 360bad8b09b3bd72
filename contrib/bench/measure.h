/* Times one call, and checks it. */
#ifndef ZS_BENCH_MEASURE_H
#define ZS_BENCH_MEASURE_H

#include "bench.h"

enum { ROOT_ROTATES = -1 };

typedef struct {
    int warmups;
    int iterations, burst; /* samples, and calls back to back in each. With 0, the size decides */
    int root;              /* of a broadcast, or ROOT_ROTATES */
    bool common_start;
} sampling_t;

typedef struct {
    double seconds; /* for each call. A sample is the slowest rank's time, and this is the median */
    long long wrong; /* elements, on all ranks together */
    bool by_zshard;
} result_t;

/* Collective over the call's communicator, and only its rank 0 gets the result. */
result_t measure(const call_t *call, const sampling_t *sampling);

#endif
