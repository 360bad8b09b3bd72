/* Reads zshard's MPI_T performance variables, to tell who served a call. */
#ifndef ZS_BENCH_COUNTERS_H
#define ZS_BENCH_COUNTERS_H

#include "bench.h"

/* Call both between MPI_Init and MPI_Finalize. */
void counters_open(void);
void counters_close(void);

/* How many such calls zshard has served in this process. Without zshard, always 0. */
unsigned long long counters_calls(collective_t collective);

#endif
