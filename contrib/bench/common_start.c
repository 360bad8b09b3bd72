#include "common_start.h"

#include "bench.h"

#include <stdio.h>
#include <time.h>

enum { SECOND = 1000000000 };

/* Open MPI's MPI_Wtime counts from each process's own start. */
static int64_t wall_clock(void)
{
    struct timespec time;

    clock_gettime(CLOCK_REALTIME, &time);
    return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

/* Inside MPI, which may have sends to finish, and which yields where ranks share cores. */
static void wait_until(int64_t time, MPI_Comm comm)
{
    int found;

    while (wall_clock() < time) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &found, MPI_STATUS_IGNORE);
    }
}

/* A preloaded library is under test too, and a wrong answer here would hang the job. */
static void take_most(int64_t *values, int count, MPI_Comm comm)
{
    PMPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, comm);
}

void common_start_await(common_start_t *timer)
{
    int64_t last_entry = wall_clock();

    take_most(&last_entry, 1, timer->comm);

    /* No rank can leave an allreduce before the last has entered it. */
    int64_t now = wall_clock();
    if (now < last_entry) {
        fprintf(stderr,
                "zshard-bench: the hosts' clocks differ by at least %g s. Synchronize them, or "
                "leave out --common-start.\n",
                (double)(last_entry - now) / SECOND);
        MPI_Abort(timer->comm, EXIT_USAGE);
    }
    /* All must have left the next allreduce by then, which takes about as long as that one. */
    int64_t agreed[] = {now + 2 * (now - last_entry) + SECOND / 1000, timer->duration};
    take_most(agreed, 2, timer->comm);
    timer->start = agreed[0];
    timer->duration = agreed[1];
    wait_until(timer->start, timer->comm);
}

double common_start_finish(common_start_t *timer)
{
    int64_t duration = wall_clock() - timer->start;

    /* The messages of the next start would take the links from ranks that are still being timed. */
    wait_until(timer->start + timer->duration, timer->comm);
    timer->duration = duration;
    return (double)duration / SECOND;
}
