/* zshard's parameters, through MPI_T. A change holds for the communicators made after it. */
#ifndef ZS_BENCH_VARIABLES_H
#define ZS_BENCH_VARIABLES_H

#include <stdbool.h>
#include <stddef.h>

/* Between counters_open() and counters_close(). False if there is no such writable parameter. */
bool variable_write(const char *name, size_t bytes);

#endif
