/*
 * Times the collectives in situations that zshard-bench does not cover, and checks their results.
 *
 *   situations [NAME]...    prints "situation,collective,bytes,microseconds" lines
 *
 * A figure is the median of the slowest rank's times for one call, on freshly written inputs.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "../median.h"
#include "api/zshard.h"
#include "workload.h"

enum { SAMPLES = 15, WARMUPS = 2, BURST_BYTES = 4096, BURST = 32, MOST_BYTES_IN_FLIGHT = 64 << 20 };

static const char *const collective_names[COLLECTIVES] = {"allgather", "reduce_scatter_block",
                                                          "allreduce", "bcast"};
static const size_t sizes[] = {64, 2 << 10, 64 << 10, 1 << 20, 8 << 20};

static const situation_t situations[] = {
    {.name = "plain"},
    {.name = "odd-sizes", .is_odd = true},
    {.name = "unaligned", .offset = 1},
    {.name = "double", .element = DOUBLE},
    {.name = "int32", .element = INT32},
    {.name = "fp16", .element = FLOAT16},
    {.name = "bf16", .element = BFLOAT16},
    {.name = "in-place", .is_in_place = true},
    {.name = "every-other-element", .piece = 1},
    {.name = "every-other-line", .piece = 16},
    {.name = "8-in-flight", .in_flight = 8},
    {.name = "256-in-flight", .in_flight = MOST_IN_FLIGHT},
    {.name = "two-threads", .threads = MOST_THREADS},
};

enum { SITUATIONS = sizeof situations / sizeof *situations };

typedef struct {
    workload_t work;
    int burst;
    double seconds[SAMPLES];
} runner_t;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static void report(const char *situation, const char *what, size_t bytes, double *seconds,
                   int count)
{
    int rank;

    MPI_Allreduce(MPI_IN_PLACE, seconds, count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        printf("%s,%s,%zu,%.3f\n", situation, what, bytes, median_of(seconds, count) * 1e6);
        (void)fflush(stdout);
    }
}

/* A broadcast's root rotates within a burst. A fixed one would run ahead and hide the latency. */
static void *take_samples(void *argument)
{
    runner_t *runner = argument;
    const workload_t *work = &runner->work;

    for (int sample = 0; sample < WARMUPS + SAMPLES; sample++) {
        workload_fill(work, sample);
        MPI_Barrier(work->comm);
        MPI_Barrier(work->comm);

        double start = now();
        for (int i = 0; i < runner->burst; i++) {
            workload_run(work, i % work->ranks);
        }
        if (sample >= WARMUPS) {
            runner->seconds[sample - WARMUPS] = (now() - start) / runner->burst / work->calls;
        }
    }
    workload_fill(work, WARMUPS + SAMPLES);
    workload_run(work, 0);
    workload_check(work, WARMUPS + SAMPLES);
    return NULL;
}

static void measure(const situation_t *situation, collective_t collective,
                    const element_kind_t *kinds, size_t bytes)
{
    runner_t runners[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    int count = situation->threads > 1 ? situation->threads : 1;

    for (int i = 0; i < count; i++) {
        runners[i].work = workload_create(situation, collective, kinds, bytes);
        runners[i].burst = bytes <= BURST_BYTES && !situation->in_flight ? BURST : 1;
    }
    for (int i = 1; i < count; i++) {
        require(pthread_create(&threads[i], NULL, take_samples, &runners[i]) == 0, "no thread");
    }
    take_samples(&runners[0]);
    for (int i = 1; i < count; i++) {
        pthread_join(threads[i], NULL);
        for (int sample = 0; sample < SAMPLES; sample++) {
            if (runners[i].seconds[sample] > runners[0].seconds[sample]) {
                runners[0].seconds[sample] = runners[i].seconds[sample];
            }
        }
    }
    report(situation->name, collective_names[collective], workload_bytes(&runners[0].work),
           runners[0].seconds, SAMPLES);
    for (int i = 0; i < count; i++) {
        workload_destroy(&runners[i].work);
    }
}

/* MPI's own operations take no derived type, and only reductions depend on the element. */
static bool applies(const situation_t *situation, collective_t collective, size_t bytes)
{
    bool reduces = collective == REDUCE_SCATTER || collective == ALLREDUCE;

    return !(reduces ? situation->piece != 0 : situation->element != FLOAT) &&
           !(situation->is_in_place && collective == BCAST) &&
           bytes * (size_t)situation->in_flight <= MOST_BYTES_IN_FLIGHT;
}

static void measure_all(const situation_t *situation, const element_kind_t *kinds)
{
    for (collective_t collective = 0; collective < COLLECTIVES; collective++) {
        for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
            if (applies(situation, collective, sizes[i])) {
                measure(situation, collective, kinds, sizes[i]);
            }
        }
    }
}

static void measure_start(double init_seconds)
{
    double seconds[SAMPLES];
    float number = 0;
    double start = now();

    MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    seconds[0] = now() - start;
    report("start", "MPI_Init", 0, &init_seconds, 1);
    report("start", "the job's first call", sizeof number, seconds, 1);
    for (int sample = 0; sample < SAMPLES; sample++) {
        MPI_Comm comm;

        MPI_Barrier(MPI_COMM_WORLD);
        start = now();
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_FLOAT, MPI_SUM, comm);
        seconds[sample] = now() - start;
        MPI_Comm_free(&comm);
    }
    report("start", "MPI_Comm_dup and its first call", sizeof number, seconds, SAMPLES);
}

static bool is_named(const char *name, char **names)
{
    while (*names && strcmp(*names, name) != 0) {
        names++;
    }
    return *names != NULL;
}

/* Threads change what every call costs, so they are asked for only if a situation is named. */
static bool is_chosen(const situation_t *situation, char **names)
{
    return *names ? is_named(situation->name, names) : !situation->threads;
}

int main(int argc, char **argv)
{
    element_kind_t kinds[ELEMENTS];
    int level = MPI_THREAD_SINGLE, provided, rank, is_served, known = is_named("start", argv + 1);

    for (int i = 0; i < SITUATIONS; i++) {
        known += is_named(situations[i].name, argv + 1);
        level = is_chosen(&situations[i], argv + 1) && situations[i].threads ? MPI_THREAD_MULTIPLE
                                                                             : level;
    }
    if (known != argc - 1) {
        (void)fputs("situations: name each at most once, of: start", stderr);
        for (int i = 0; i < SITUATIONS; i++) {
            (void)fprintf(stderr, " %s", situations[i].name);
        }
        (void)fputs("\n", stderr);
        return EXIT_FAILURE;
    }
    double start = now();
    MPI_Init_thread(NULL, NULL, level, &provided);
    if (argc == 1 || is_named("start", argv + 1)) {
        measure_start(now() - start);
    }
    require(provided >= level, "this MPI library has no MPI_THREAD_MULTIPLE");
    MPIX_Zshard_serves(MPI_COMM_WORLD, &is_served);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        printf("# served by: %s\n", is_served ? "zshard" : "another component");
    }
    elements_describe(kinds, is_served);
    for (int i = 0; i < SITUATIONS; i++) {
        if (is_chosen(&situations[i], argv + 1)) {
            measure_all(&situations[i], kinds);
        }
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
