/* The program's holds in the process's guard. */
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/messages.h"
#include "test/mpi/harness/served.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "api/zshard.h"

enum { WEIGHTS = 3000, STEPS = 60, THREADS = 3 };

static MPIX_Zshard_hold hold_ints(int *start, int count)
{
    MPIX_Zshard_hold hold;

    CHECK(MPIX_Zshard_guard_hold(1, (void *[]){start}, (MPI_Count[]){count * sizeof(int)}, &hold) ==
          MPI_SUCCESS);
    return hold;
}

static void release(MPIX_Zshard_hold *hold)
{
    CHECK(MPIX_Zshard_guard_release(hold) == MPI_SUCCESS && *hold == NULL);
}

CASE(holds, wait_for_earlier_calls, NEEDS_ZSHARD)
{
    uint64_t calls = counter_read(ALLREDUCE_CALLS);
    int weights[2] = {1, 1};
    MPI_Request request;

    if (world_rank == 1) {
        lag();
    }
    MPI_Iallreduce(MPI_IN_PLACE, weights, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);

    MPIX_Zshard_hold hold = hold_ints(&weights[1], 1);

    CHECK(weights[1] == world_size);
    release(&hold);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(counter_read(ALLREDUCE_CALLS) == calls + 1);
}

CASE(holds, keep_later_calls_waiting_and_no_others, NEEDS_ZSHARD)
{
    int weights[3] = {0, 1, 0};
    int sum = 0;
    int gathered[MAX_RANKS] = {0};
    MPIX_Zshard_hold hold;
    MPI_Request requests[2];
    int is_done;

    MPIX_Zshard_guard_hold(3, (void *[]){&weights[2], NULL, &weights[0]},
                           (MPI_Count[]){sizeof(int), 0, sizeof(int)}, &hold);
    MPI_Iallreduce(&weights[0], &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[0]);
    MPI_Iallgather(&weights[2], 1, MPI_INT, gathered, 1, MPI_INT, MPI_COMM_WORLD, &requests[1]);
    MPI_Allreduce(MPI_IN_PLACE, &weights[1], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    lag();
    MPI_Testany(2, requests, &(int){0}, &is_done, MPI_STATUS_IGNORE);
    CHECK(!is_done && weights[1] == world_size);
    weights[0] = 2;
    weights[2] = 10 + world_rank;
    release(&hold);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(sum == 2 * world_size && gathered[world_size - 1] == 9 + world_size);
}

CASE(holds, keep_a_broadcast_out, NEEDS_ZSHARD | NEEDS_PEERS)
{
    int weight = 0;
    MPIX_Zshard_hold hold = hold_ints(&weight, 1);
    MPI_Request request;

    MPI_Ibcast(&weight, 1, MPI_INT, 0, MPI_COMM_WORLD, &request);
    if (world_rank == 0) {
        weight = 7;
        release(&hold);
    }
    meet_in_progress();
    if (world_rank != 0) {
        lag();
        CHECK(weight == 0);
        release(&hold);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(weight == 7);
}

/* Half of the weights are behind the others until it ends. */
static void *step_optimizer(void *shared)
{
    int *weights = shared;

    for (int step = 0; step < STEPS; step++) {
        MPIX_Zshard_hold hold = hold_ints(weights, WEIGHTS);
        int next = weights[WEIGHTS - 1] + 1;

        for (int i = 0; i < WEIGHTS; i++) {
            if (i == WEIGHTS / 2) {
                sched_yield();
            }
            weights[i] = next;
        }
        release(&hold);
    }
    return NULL;
}

CASE(thread_holds, exclude_each_other_and_the_collectives, NEEDS_ZSHARD)
{
    static int weights[WEIGHTS];
    static int sums[WEIGHTS];
    uint64_t calls = counter_read(ALLREDUCE_CALLS);
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, step_optimizer, weights) == 0);
    }
    for (int step = 0; step < STEPS; step++) {
        MPI_Request request = MPI_REQUEST_NULL;
        int count = step % 4 < 2 ? WEIGHTS : 2;
        const int *start = &weights[(WEIGHTS - count) / 2];

        if (step % 2) {
            MPI_Allreduce(start, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        } else {
            MPI_Iallreduce(start, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(sums[0] == sums[count - 1]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    CHECK(weights[0] == THREADS * STEPS);
    CHECK(counter_read(ALLREDUCE_CALLS) == calls + STEPS);
}

static void *try_to_hold(void *error)
{
    MPIX_Zshard_hold hold;

    *(int *)error = MPIX_Zshard_guard_hold(0, NULL, NULL, &hold);
    return NULL;
}

CASE(single_thread_holds, refuse_other_threads, NEEDS_ZSHARD)
{
    pthread_t thread;
    int error;

    messages_begin();
    CHECK(pthread_create(&thread, NULL, try_to_hold, &error) == 0);
    pthread_join(thread, NULL);
    messages_end();
    CHECK(error == MPI_ERR_OTHER);
    CHECK_PRINTED(world_size, "needs MPI_THREAD_MULTIPLE");
}

CASE(api_stalls, a_call_behind_a_hold_is_reported, NEEDS_ZSHARD)
{
    int weights[4] = {1, 1, 1, 1};
    MPIX_Zshard_hold hold = hold_ints(weights, 4);
    MPI_Request request;

    messages_begin();
    MPI_Iallreduce(MPI_IN_PLACE, weights, 4, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    /* The program's own work under a hold is no stall, even to the progress thread. */
    usleep(400000);
    CHECK_PRINTED(0, "zshard:");
    messages_await("Call MPIX_Zshard_guard_release", progress);
    release(&hold);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    messages_end();
    CHECK(messages_count("the program's hold of 16 bytes") > 0);
    CHECK(weights[3] == world_size);
}

CASE(fatal_api, a_hold_behind_the_threads_own, NEEDS_ZSHARD)
{
    int weight = 0;

    hold_ints(&weight, 1);
    hold_ints(&weight, 1);
}
