/*
 * Times the gathering of many small tensors: one by one, and as one list if zshard is selected.
 * The size is first that of a rank's shard, and then of the gathered tensor. Each figure is the
 * median of the slowest rank's times, on freshly written inputs.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/zshard.h"
#include "median.h"

enum { TENSORS = 1000, TENSOR_INTS = 1024, SAMPLES = 101 };

typedef struct {
    int rank, ranks, count;
    void *shards[TENSORS], *tensors[TENSORS];
    MPI_Count counts[TENSORS];
} model_t;

static void gather_in_turn(model_t *model)
{
    for (int i = 0; i < TENSORS; i++) {
        MPI_Allgather(model->shards[i], model->count, MPI_INT, model->tensors[i], model->count,
                      MPI_INT, MPI_COMM_WORLD);
    }
}

static void gather_all_posted(model_t *model)
{
    MPI_Request requests[TENSORS];

    for (int i = 0; i < TENSORS; i++) {
        MPI_Iallgather(model->shards[i], model->count, MPI_INT, model->tensors[i], model->count,
                       MPI_INT, MPI_COMM_WORLD, &requests[i]);
    }
    MPI_Waitall(TENSORS, requests, MPI_STATUSES_IGNORE);
}

static void gather_coalesced(model_t *model)
{
    MPIX_Zshard_allgather_coalesced(TENSORS, (const void *const *)model->shards, model->tensors,
                                    model->counts, MPI_INT, MPI_COMM_WORLD, NULL);
}

static void require(bool holds, const char *complaint)
{
    if (!holds) {
        (void)fprintf(stderr, "coalesced: %s\n", complaint);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        abort();
    }
}

static int value(int sample, int tensor, int index)
{
    return (sample * TENSORS + tensor) * TENSOR_INTS + index;
}

static double time_sample(model_t *model, void (*gather)(model_t *), int sample)
{
    for (int i = 0; i < TENSORS; i++) {
        for (int j = 0; j < model->count; j++) {
            ((int *)model->shards[i])[j] = value(sample, i, model->rank * model->count + j);
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);

    double start = MPI_Wtime();

    gather(model);

    double seconds = MPI_Wtime() - start;

    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    for (int i = 0; i < TENSORS; i++) {
        for (int j = 0; j < model->count * model->ranks; j++) {
            require(((int *)model->tensors[i])[j] == value(sample, i, j), "a result is wrong");
        }
    }
    return seconds;
}

static void measure(model_t *model, const char *name, void (*gather)(model_t *))
{
    double seconds[SAMPLES];

    for (int sample = 0; sample < SAMPLES; sample++) {
        seconds[sample] = time_sample(model, gather, sample);
    }
    if (model->rank == 0) {
        printf("%-22s %8.0f us\n", name, median_of(seconds, SAMPLES) * 1e6);
    }
}

static void compare(model_t *model, int count)
{
    size_t bytes = (size_t)count * sizeof(int);
    int is_served;

    MPIX_Zshard_serves(MPI_COMM_WORLD, &is_served);
    model->count = count;
    for (int i = 0; i < TENSORS; i++) {
        model->shards[i] = malloc(bytes);
        model->tensors[i] = malloc(bytes * (size_t)model->ranks);
        model->counts[i] = count;
        require(model->shards[i] && model->tensors[i], "out of memory");
    }
    if (model->rank == 0) {
        printf("# %d tensors, %zu bytes from each of %d ranks, served by: %s\n", TENSORS, bytes,
               model->ranks, is_served ? "zshard" : "another component");
    }
    measure(model, "one by one, blocking", gather_in_turn);
    measure(model, "one by one, posted", gather_all_posted);
    if (is_served) {
        measure(model, "coalesced", gather_coalesced);
    }
    for (int i = 0; i < TENSORS; i++) {
        free(model->shards[i]);
        free(model->tensors[i]);
    }
}

int main(int argc, char **argv)
{
    static model_t model;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &model.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &model.ranks);
    compare(&model, TENSOR_INTS);
    compare(&model, (TENSOR_INTS + model.ranks - 1) / model.ranks);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
