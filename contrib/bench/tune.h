/* Measures this job's network, and finds zshard's best chunk size and switch points for it. */
#ifndef ZS_BENCH_TUNE_H
#define ZS_BENCH_TUNE_H

#include "options.h"

/* Collective. CALL has its buffers. Returns the exit status. */
int tune(const options_t *options, call_t *call);

#endif
