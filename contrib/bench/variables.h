/* zshard's parameters, through MPI_T. A change holds for the communicators made after it. */
#ifndef ZS_BENCH_VARIABLES_H
#define ZS_BENCH_VARIABLES_H

/* Between counters_open() and counters_close(). Both end the job without such a parameter. */
char *variable_read(const char *name); /* from malloc */
void variable_write(const char *name, const char *value);

#endif
