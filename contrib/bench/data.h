/* Inputs whose results are exact in every type and in every order of reduction. */
#ifndef ZS_BENCH_DATA_H
#define ZS_BENCH_DATA_H

#include "bench.h"

/* Writes this rank's input, which is different in each round. */
void data_fill(const call_t *call, int root, unsigned round);

/* Fills the output with a value that no result has. Call it before data_fill. */
void data_poison(const call_t *call);

/* Counts this rank's output elements that are not the result of one call on that round's input. */
long long data_count_wrong(const call_t *call, int root, unsigned round);

#endif
