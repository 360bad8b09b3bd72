/*
 * Times what a job pays before its first results, on whichever collectives mpirun selects. Each
 * figure is that of the slowest rank. It also counts the host's System V segments.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <time.h>

#include "median.h"

enum { SAMPLES = 11 };

static int rank, ranks;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Up and down a binary tree of messages, since a collective would warm what is to be timed. */
static double largest(double value)
{
    int first_child = 2 * rank + 1;

    for (int child = first_child; child <= first_child + 1 && child < ranks; child++) {
        double below;
        MPI_Recv(&below, 1, MPI_DOUBLE, child, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        value = below > value ? below : value;
    }
    if (rank > 0) {
        MPI_Send(&value, 1, MPI_DOUBLE, (rank - 1) / 2, 0, MPI_COMM_WORLD);
        MPI_Recv(&value, 1, MPI_DOUBLE, (rank - 1) / 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    for (int child = first_child; child <= first_child + 1 && child < ranks; child++) {
        MPI_Send(&value, 1, MPI_DOUBLE, child, 0, MPI_COMM_WORLD);
    }
    return value;
}

static void sum_ranks(MPI_Comm comm)
{
    long long size;
    long long sum;
    int number;

    MPI_Comm_size(comm, &number);
    size = number;
    MPI_Comm_rank(comm, &number);
    sum = number;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_LONG_LONG, MPI_SUM, comm);
    if (sum != size * (size - 1) / 2) {
        (void)fprintf(stderr, "startup: rank %d got a wrong sum, %lld\n", rank, sum);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
}

static void report(const char *what, double seconds)
{
    if (rank == 0) {
        printf("%-36s %10.2f ms\n", what, seconds * 1e3);
    }
}

static double time_new_communicators(bool splits)
{
    double seconds[SAMPLES];

    for (int sample = 0; sample < SAMPLES; sample++) {
        MPI_Comm comm;

        largest(0);
        double start = now();
        if (splits) {
            MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &comm);
        } else {
            MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        }
        sum_ranks(comm);
        seconds[sample] = largest(now() - start);
        MPI_Comm_free(&comm);
    }
    return median_of(seconds, SAMPLES);
}

/* All programs' segments count. */
static int segments_on_host(void)
{
    union {
        struct shmid_ds as_passed;
        struct shm_info used;
    } now = {0};

    return shmctl(0, SHM_INFO, &now.as_passed) < 0 ? 0 : now.used.used_ids;
}

int main(int argc, char **argv)
{
    double start = now();

    MPI_Init(&argc, &argv);
    double in_init = now() - start;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    in_init = largest(in_init);

    start = now();
    sum_ranks(MPI_COMM_WORLD);
    double in_first_call = largest(now() - start);

    report("MPI_Init", in_init);
    report("the job's first call", in_first_call);
    report("MPI_Comm_dup and its first call", time_new_communicators(false));
    report("MPI_Comm_split and its first call", time_new_communicators(true));
    double segments = largest(segments_on_host());
    if (rank == 0) {
        printf("%-36s %10.0f\n", "System V segments on a host", segments);
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
