/* A call's buffers, in the kind of memory that the options choose. */
#ifndef ZS_BENCH_BUFFERS_H
#define ZS_BENCH_BUFFERS_H

#include "bench.h"

/* For the call's memory and staging. Each buffer gets BYTES, zeroed. */
void buffers_create(call_t *call, size_t bytes);
void buffers_destroy(call_t *call);

/* Copies a span between two of a call's pairs of buffers, unless they are the same. */
void buffers_copy(buffers_t to, buffers_t from, span_t span);

#endif
