/* The gradient reducer. A bucket that never starts is a hang. */
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/memory.h"
#include "test/mpi/harness/messages.h"
#include "test/mpi/harness/served.h"

#include <stdlib.h>

#include "api/zshard.h"

/* Each is followed by one number that nothing may write. */
struct gradient {
    float *memory;
    int count;
    MPI_Request request;
};

static float value(int index, int rank)
{
    return (float)(world_size * (index % 97 + rank));
}

static void gradient_add(MPIX_Zshard_reducer reducer, struct gradient *gradient, float *memory,
                         int count)
{
    size_t bytes = ((size_t)count + 1) * sizeof(float);
    float *values = allocate(bytes);

    for (int i = 0; i <= count; i++) {
        values[i] = value(count + i, world_rank);
    }
    *gradient = (struct gradient){.memory = memory, .count = count};
    memory_write(memory, values, bytes);
    CHECK(MPIX_Zshard_reducer_add(reducer, memory, count, &gradient->request) == MPI_SUCCESS);
    free(values);
}

static void gradient_await(struct gradient *gradient)
{
    size_t bytes = ((size_t)gradient->count + 1) * sizeof(float);
    float *values = allocate(bytes);
    int wrong = 0;

    CHECK(MPI_Wait(&gradient->request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    memory_read(values, gradient->memory, bytes);
    for (int i = 0; i < gradient->count; i++) {
        int index = gradient->count + i;

        wrong += values[i] != (value(index, 0) + value(index, world_size - 1)) / 2;
    }
    CHECK_THAT(wrong == 0, "%d of %d averages are wrong", wrong, gradient->count);
    CHECK(values[gradient->count] == value(2 * gradient->count, world_rank));
    free(values);
}

static MPIX_Zshard_reducer averaging(MPI_Count bucket_bytes, MPI_Comm comm)
{
    MPIX_Zshard_reducer reducer;

    CHECK(MPIX_Zshard_reducer_create(bucket_bytes, MPI_FLOAT, MPIX_ZSHARD_AVG, comm, &reducer) ==
          MPI_SUCCESS);
    return reducer;
}

CASE(reducers, start_full_buckets_at_once_and_the_rest_at_a_flush, NEEDS_ZSHARD)
{
    MPIX_Zshard_reducer reducer = averaging(200 * sizeof(float), MPI_COMM_WORLD);
    float *memory = memory_allocate(NULL, KIB * sizeof(float));
    uint64_t calls = counter_read(ALLREDUCE_CALLS);
    struct gradient gradients[3];
    int is_done;

    gradient_add(reducer, &gradients[0], memory + 500, 150);
    gradient_add(reducer, &gradients[1], memory, 50);
    gradient_add(reducer, &gradients[2], memory + 100, 199);
    gradient_await(&gradients[1]);
    gradient_await(&gradients[0]);
    lag();
    MPI_Test(&gradients[2].request, &is_done, MPI_STATUS_IGNORE);
    CHECK(!is_done && counter_read(ALLREDUCE_CALLS) == calls + 1);

    CHECK(MPIX_Zshard_reducer_flush(reducer) == MPI_SUCCESS);
    CHECK(MPIX_Zshard_reducer_flush(reducer) == MPI_SUCCESS);
    gradient_await(&gradients[2]);
    CHECK(MPIX_Zshard_reducer_free(&reducer) == MPI_SUCCESS && reducer == NULL);
    CHECK(counter_read(ALLREDUCE_CALLS) == calls + 2);
    memory_free(memory);
}

CASE(reducers, take_many_steps_with_waits_in_any_order, NEEDS_ZSHARD)
{
    enum { TENSORS = 40, ROOM = 9000 };
    static const MPI_Count bucket_bytes[] = {0, 20000, 100000000};
    float *memory = memory_allocate(NULL, sizeof(float) * TENSORS * ROOM);
    struct gradient gradients[TENSORS];
    uint64_t state = 7;
    int order[TENSORS];

    for (int i = 0; i < LENGTH(bucket_bytes); i++) {
        MPIX_Zshard_reducer reducer = averaging(bucket_bytes[i], MPI_COMM_WORLD);

        for (int step = 0; step < 2; step++) {
            random_order(random_next(&state) + (uint64_t)world_rank, order, TENSORS);
            for (int nth = 0; nth < TENSORS; nth++) {
                int count = random_below(&state, random_below(&state, 3) ? 3 : ROOM);

                gradient_add(reducer, &gradients[nth], memory + (size_t)order[nth] * ROOM, count);
            }
            MPIX_Zshard_reducer_flush(reducer);
            for (int nth = 0; nth < TENSORS; nth++) {
                gradient_await(&gradients[order[nth]]);
            }
        }
        MPIX_Zshard_reducer_free(&reducer);
    }
    memory_free(memory);
}

CASE(reducers, and_their_requests_outlive_the_communicator, NEEDS_ZSHARD)
{
    float *memory = memory_allocate(NULL, KIB * sizeof(float));
    struct gradient gradients[2];
    MPI_Comm comm;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);

    MPIX_Zshard_reducer reducer = averaging(MIB, comm);

    gradient_add(reducer, &gradients[0], memory, 10);
    MPI_Comm_free(&comm);
    gradient_add(reducer, &gradients[1], memory + 20, 500);
    MPIX_Zshard_reducer_free(&reducer);
    gradient_await(&gradients[0]);
    gradient_await(&gradients[1]);
    memory_free(memory);
}

static void expect_failed_bucket(int second_at, int second_count, int class, const char *text)
{
    MPI_Comm comm = errors_communicator("gradients");
    MPIX_Zshard_reducer reducer = averaging(MIB, comm);
    float *memory = memory_allocate(NULL, KIB * sizeof(float));
    struct gradient gradients[2];

    messages_begin();
    gradient_add(reducer, &gradients[0], memory, 10);
    gradient_add(reducer, &gradients[1], memory + second_at, second_count);
    MPIX_Zshard_reducer_flush(reducer);
    for (int i = 0; i < LENGTH(gradients); i++) {
        CHECK(errors_class(MPI_Wait(&gradients[i].request, MPI_STATUS_IGNORE)) == class);
    }
    messages_end();
    CHECK_PRINTED(1, text);

    gradient_add(reducer, &gradients[0], memory, 10);
    MPIX_Zshard_reducer_free(&reducer);
    gradient_await(&gradients[0]);
    MPI_Comm_free(&comm);
    memory_free(memory);
}

CASE(reducer_errors, fail_every_request_of_the_bucket, NEEDS_ZSHARD | NEEDS_PEERS)
{
    expect_failed_bucket(world_rank == 1 ? 5 : 20, 10, MPI_ERR_BUFFER, "Add each gradient once.");
    expect_failed_bucket(20, world_rank == 1 ? 11 : 10, MPI_ERR_COUNT, "zshard: mismatch");
}

CASE(api_stalls, an_unflushed_bucket_is_reported, NEEDS_ZSHARD)
{
    MPI_Comm comm = errors_communicator("gradients");
    MPIX_Zshard_reducer reducer = averaging(MIB, comm);
    struct gradient gradient;
    float memory[11];

    messages_begin();
    gradient_add(reducer, &gradient, memory, 10);
    messages_await("Call MPIX_Zshard_reducer_flush", progress);
    lag();
    MPIX_Zshard_reducer_free(&reducer);
    gradient_await(&gradient);
    messages_end();
    CHECK_PRINTED(1, "zshard: stall in a reducer on \"gradients\": rank 0 added a tensor");
    MPI_Comm_free(&comm);
}

CASE(fatal_api, a_wait_for_an_unflushed_bucket, NEEDS_ZSHARD)
{
    struct gradient gradient;
    float memory[11];

    gradient_add(averaging(MIB, MPI_COMM_WORLD), &gradient, memory, 10);
    gradient_await(&gradient);
}
