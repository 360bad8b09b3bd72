#include "measure.h"

#include "counters.h"
#include "data.h"
#include "median.h"

#include <stdlib.h>

enum {
    /* Calls up to this size take about as long as reading the clock, so they are timed in bursts.
     */
    SMALL_BYTES = 4096,
    BURST = 32,
    /* By default, a size gets the iterations that move this much, within these limits. */
    BYTES_PER_SIZE = 64 << 20,
    MIN_ITERATIONS = 9,
    MAX_ITERATIONS = 200
};

/* A broadcast's root rotates within a burst. A fixed one would run ahead and hide the latency. */
typedef struct {
    int calls, roots;
    MPI_Request requests[BURST]; /* one for each root */
} burst_t;

static int default_iterations(size_t bytes)
{
    if (bytes <= BYTES_PER_SIZE / MAX_ITERATIONS) {
        return MAX_ITERATIONS;
    }
    return bytes < BYTES_PER_SIZE / MIN_ITERATIONS ? (int)(BYTES_PER_SIZE / bytes) : MIN_ITERATIONS;
}

static double time_burst(const call_t *call, burst_t *burst, unsigned round)
{
    /* As in a training step, the input is new, so no cache still holds a peer's data. */
    data_fill(call, 0, round);
    /* Ranks leave a barrier closer together when they have also entered it together. */
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);

    double start = MPI_Wtime();
    for (int i = 0, root = 0; i < burst->calls; i++) {
        call_run(call, root, &burst->requests[root]);
        root = root + 1 < burst->roots ? root + 1 : 0;
    }
    return (MPI_Wtime() - start) / burst->calls;
}

/* The checked call is one of its own, since a burst in place reduces its own results again. */
static void check(const call_t *call, burst_t *burst, unsigned round, result_t *result)
{
    int root = burst->roots - 1;
    unsigned long long calls_before = counters_calls(call->collective);

    data_poison(call);
    data_fill(call, root, round);
    call_run(call, root, &burst->requests[root]);
    result->by_zshard = counters_calls(call->collective) > calls_before;

    long long wrong = data_count_wrong(call, root, round);
    MPI_Reduce(&wrong, &result->wrong, 1, MPI_LONG_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
}

static double median_of_slowest(const double *samples, int count)
{
    double *slowest = allocate((size_t)count, sizeof *slowest);

    MPI_Reduce(samples, slowest, count, MPI_DOUBLE, MPI_MAX, 0, MPI_COMM_WORLD);

    double median = median_of(slowest, count);
    free(slowest);
    return median;
}

result_t measure(const call_t *call, int warmups, int iterations)
{
    burst_t burst = {.calls = call_bytes(call) <= SMALL_BYTES ? BURST : 1, .roots = 1};
    result_t result = {0};
    unsigned round = 0;

    if (iterations == 0) {
        iterations = default_iterations(call_bytes(call));
    }
    if (call->collective == BCAST) {
        burst.roots = call->ranks < burst.calls ? call->ranks : burst.calls;
    }
    for (int root = 0; root < burst.roots; root++) {
        burst.requests[root] = call_prepare(call, root);
    }

    double *samples = allocate((size_t)iterations, sizeof *samples);
    for (int i = 0; i < warmups; i++) {
        time_burst(call, &burst, round++);
    }
    for (int i = 0; i < iterations; i++) {
        samples[i] = time_burst(call, &burst, round++);
    }
    check(call, &burst, round, &result);
    result.seconds = median_of_slowest(samples, iterations);

    free(samples);
    for (int root = 0; root < burst.roots && call->form == FORM_PERSISTENT; root++) {
        MPI_Request_free(&burst.requests[root]);
    }
    return result;
}
