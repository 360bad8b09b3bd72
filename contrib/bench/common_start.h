/* Starts all ranks at one instant of the wall clock. A barrier lets them go a latency apart. */
#ifndef ZS_BENCH_COMMON_START_H
#define ZS_BENCH_COMMON_START_H

#include <mpi.h>
#include <stdint.h>

/* In nanoseconds, since a double holds today's date only to a quarter of a microsecond. */
typedef struct {
    MPI_Comm comm;
    int64_t start;    /* of this sample */
    int64_t duration; /* of the last: this rank's, and from the next start on the slowest's */
} common_start_t;

/* Collective. Ends the job if the hosts' clocks clearly differ. */
void common_start_await(common_start_t *timer);

/* Returns the seconds since the start, once the other ranks are likely to have finished too. */
double common_start_finish(common_start_t *timer);

#endif
