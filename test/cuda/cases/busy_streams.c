/*
 * Several streams are busy at once, as in a backward pass. Each writes its gradients behind a long
 * fill and spoils them right after the post, and the host waits for nothing until all are posted.
 */
#include "../harness/holds.h"
#include "../harness/watch.h"

#include <pthread.h>
#include <stdlib.h>

#include "api/zshard.h"

enum { STREAMS = 4, STEPS = 6, JUNK = 0x6b };

struct pipeline {
    int number;
    MPI_Comm comm;
    CUstream stream;
    size_t ballast_bytes;
    void *ballast;
    unsigned *sources, *gradients, *sums;
    MPI_Request requests[STEPS];
};

/* Through a slot, and on the devices. */
static int count_of(int step)
{
    return step % 3 == 0 ? SMALL : LARGE;
}

static unsigned gradient(int number, int step, int rank, int index)
{
    return (unsigned)(((number * STEPS + step) * MAX_RANKS + rank) * 7919 + index);
}

static struct pipeline pipeline_create(int number, MPI_Comm comm)
{
    size_t bytes = sizeof(unsigned) * STEPS * LARGE;
    unsigned *values = allocate(bytes);
    /* A GPU fills this in a tenth of a millisecond. The stand-in needs no help to be late. */
    struct pipeline pipeline = {number, comm, .ballast_bytes = stand_in != NULL ? KIB : 256 * MIB};

    MUST(cuStreamCreate(&pipeline.stream, CU_STREAM_NON_BLOCKING));
    pipeline.ballast = memory_allocate(&on_own_device, pipeline.ballast_bytes);
    pipeline.sources = memory_allocate(&on_own_device, bytes);
    pipeline.gradients = memory_allocate(&on_own_device, sizeof(unsigned) * LARGE);
    pipeline.sums = memory_allocate(&on_own_device, bytes);
    for (int i = 0; i < STEPS * LARGE; i++) {
        values[i] = gradient(number, i / LARGE, world_rank, i % LARGE);
    }
    memory_write(pipeline.sources, values, bytes);
    memory_settle(pipeline.sources);
    free(values);
    return pipeline;
}

static void pipeline_post(struct pipeline *pipeline, int step)
{
    CUdeviceptr gradients = (CUdeviceptr)pipeline->gradients;
    size_t first = (size_t)step * LARGE;
    size_t bytes = sizeof(unsigned) * (size_t)count_of(step);

    /* Streams and ranks differ in speed, so calls become ready in another order on each. */
    for (int fill = 0; fill <= 8 * ((pipeline->number + world_rank + step) % STREAMS); fill++) {
        MUST(cuMemsetD8Async((CUdeviceptr)pipeline->ballast, 0, pipeline->ballast_bytes,
                             pipeline->stream));
    }
    MUST(cuMemcpyAsync(gradients, (CUdeviceptr)&pipeline->sources[first], bytes, pipeline->stream));
    MPIX_Zshard_set_stream(pipeline->stream);
    MPI_Iallreduce(pipeline->gradients, &pipeline->sums[first], count_of(step), MPI_UNSIGNED,
                   MPI_SUM, pipeline->comm, &pipeline->requests[step]);
    MPIX_Zshard_set_stream(MPIX_ZSHARD_NO_STREAM);
    MUST(cuMemsetD8Async(gradients, JUNK, bytes, pipeline->stream));
}

/* Clears the sums, so that a later round cannot pass on this one's. */
static void pipeline_check(struct pipeline *pipeline, int step)
{
    unsigned *sums = &pipeline->sums[(size_t)step * LARGE];
    unsigned *values = allocate(sizeof(unsigned) * LARGE);
    int wrong = 0;

    CHECK(MPI_Wait(&pipeline->requests[step], MPI_STATUS_IGNORE) == MPI_SUCCESS);
    memory_read(values, sums, sizeof(unsigned) * (size_t)count_of(step));
    for (int i = 0; i < count_of(step); i++) {
        for (int rank = 0; rank < world_size; rank++) {
            values[i] -= gradient(pipeline->number, step, rank, i);
        }
        wrong += values[i] != 0;
    }
    CHECK_THAT(wrong == 0, "stream %d, step %d: %d sums are wrong", pipeline->number, step, wrong);
    MUST(cuMemsetD8Async((CUdeviceptr)sums, JUNK, sizeof(unsigned) * LARGE, pipeline->stream));
    free(values);
}

static void pipeline_free(struct pipeline *pipeline)
{
    MUST(cuStreamSynchronize(pipeline->stream));
    MUST(cuStreamDestroy(pipeline->stream));
    memory_free(pipeline->ballast);
    memory_free(pipeline->sources);
    memory_free(pipeline->gradients);
    memory_free(pipeline->sums);
}

/* The first round is cold, and there the driver's own waits may hide a race. */
static void run_rounds(struct pipeline *pipelines, int count)
{
    for (int round = 0; round < (stand_in != NULL ? 2 : 20); round++) {
        for (int nth = 0; nth < STEPS * count; nth++) {
            pipeline_post(&pipelines[nth % count], nth / count);
        }
        for (int nth = STEPS * count - 1; nth >= 0; nth--) {
            pipeline_check(&pipelines[nth % count], nth / count);
        }
    }
}

CASE(busy_streams, each_refills_its_send_buffer_while_calls_are_pending, ON_GPUS)
{
    struct pipeline pipelines[STREAMS];
    uint64_t calls = counter_read(ALLREDUCE_CALLS);

    devices_open();
    for (int i = 0; i < STREAMS; i++) {
        pipelines[i] = pipeline_create(i, MPI_COMM_WORLD);
    }
    run_rounds(pipelines, STREAMS);
    for (int i = 0; i < STREAMS; i++) {
        pipeline_free(&pipelines[i]);
    }
    CHECK(counter_read(ALLREDUCE_CALLS) >= calls + (uint64_t)STREAMS * STEPS);
}

static void *run_in_thread(void *pipeline)
{
    context_switch(context_of(&on_own_device));
    run_rounds(pipeline, 1);
    return NULL;
}

CASE(busy_streams, each_has_a_thread_and_a_communicator, ON_GPUS)
{
    struct pipeline pipelines[STREAMS];
    pthread_t threads[STREAMS];
    uint64_t calls = counter_read(ALLREDUCE_CALLS);

    devices_open();
    for (int i = 0; i < STREAMS; i++) {
        MPI_Comm comm;

        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        pipelines[i] = pipeline_create(i, comm);
    }
    for (int i = 0; i < STREAMS; i++) {
        if (pthread_create(&threads[i], NULL, run_in_thread, &pipelines[i]) != 0) {
            die("cannot start a thread");
        }
    }
    for (int i = 0; i < STREAMS; i++) {
        pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < STREAMS; i++) {
        MPI_Comm_free(&pipelines[i].comm);
        pipeline_free(&pipelines[i]);
    }
    CHECK(counter_read(ALLREDUCE_CALLS) >= calls + (uint64_t)STREAMS * STEPS);
}

/* Only the first rounds may allocate, for which the driver may wait for the whole device. */
CASE(busy_streams, a_warm_post_does_not_wait_for_its_stream, ON_GPUS)
{
    enum { WARM_UPS = 3, ROUNDS = 6 };

    devices_open();

    struct pipeline pipeline = pipeline_create(0, MPI_COMM_WORLD);

    for (int round = 0; round < ROUNDS; round++) {
        stream_hold(pipeline.stream);
        pipeline_post(&pipeline, 0);
        pipeline_post(&pipeline, 1);
        CHECK_THAT(streams_release() || round < WARM_UPS, "a post of round %d waited", round);
        pipeline_check(&pipeline, 0);
        pipeline_check(&pipeline, 1);
        meet_in_progress();
    }
    pipeline_free(&pipeline);
}
