/* The life of requests: many at once, in any order, and outliving their arguments. */
#include "test/mpi/harness/datatypes.h"
#include "test/mpi/harness/trial.h"

#include <stdlib.h>
#include <string.h>

/* Mostly small, with a few that need slots and chunks. */
static int mixed_count(int nth)
{
    if (nth % 101 == 0) {
        return 9001;
    }
    return nth % 11 == 0 ? 1100 : 1 + nth % 30;
}

static struct trial **post_many(int count)
{
    struct trial **trials = allocate(count * sizeof(struct trial *));

    for (int i = 0; i < count; i++) {
        trials[i] = trial_create(plan_pending(i, mixed_count(i)));
        trial_post(trials[i]);
    }
    return trials;
}

static void wait_in_random_order(int count)
{
    struct trial **trials = post_many(count);
    int *order = allocate(count * sizeof(*order));

    random_order(world_rank, order, count);
    for (int i = 0; i < count; i++) {
        trial_finish(trials[order[i]]);
    }
    free(order);
    free(trials);
}

CASE(requests, more_than_the_slots_waited_in_any_order, ANYWHERE)
{
    wait_in_random_order(150);
}

CASE(large, thousands_of_requests_waited_in_any_order, ANYWHERE)
{
    wait_in_random_order(3000);
}

CASE(requests, testing_alone_completes_them, ANYWHERE)
{
    enum { COUNT = 40 };
    struct trial **trials = post_many(COUNT);
    MPI_Request requests[COUNT];

    for (int i = 0; i < COUNT; i++) {
        requests[i] = trials[i]->call.request;
    }
    for (int left = COUNT; left > 0;) {
        int index;
        int done;

        MPI_Testany(COUNT, requests, &index, &done, MPI_STATUS_IGNORE);
        if (done && index == MPI_UNDEFINED) {
            /* The bindings hand out an inactive request for a call that they drop. */
            break;
        }
        if (done) {
            trials[index]->call.request = requests[index];
            trial_check(trials[index]);
            left--;
        }
    }
    for (int i = 0; i < COUNT; i++) {
        trial_finish(trials[i]);
    }
    free(trials);
}

/* A root needs nothing from its receivers, so it can lap them in the communicator's slots. */
CASE(requests, root_that_runs_ahead, NEEDS_PEERS)
{
    for (int i = 0; i < 200; i++) {
        if (world_rank == 1 && i % 50 == 0) {
            lag();
        }
        trial_run((struct plan){.kind = BCAST, .count = mixed_count(i + 1), .seed = i});
    }
}

/* libnbc gives a request its tag at the init, so it too passes this. */
CASE(requests, persistent_starts_in_a_different_order_on_each_rank, ANYWHERE)
{
    enum { COUNT = 42 };
    struct trial *trials[COUNT];
    int order[COUNT];

    for (int i = 0; i < COUNT; i++) {
        struct plan plan = plan_pending(i, i % 5 == 0 ? 9001 : mixed_count(i));

        plan.form = PERSISTENT;
        trials[i] = trial_create(plan);
        call_init(&trials[i]->call);
    }
    for (int round = 0; round < 4; round++) {
        random_order(round * MAX_RANKS + world_rank, order, COUNT);
        for (int i = 0; i < COUNT; i++) {
            trial_post(trials[order[i]]);
            if (i % 14 == (round + 3 * world_rank) % 14) {
                trial_run((struct plan){.kind = ALLREDUCE, .count = 1 + i / 14 * 2000});
            }
        }
        for (int i = 0; i < COUNT; i++) {
            CHECK(call_wait(&trials[i]->call) == MPI_SUCCESS);
            trial_check(trials[i]);
            trial_refill(trials[i]);
        }
    }
    for (int i = 0; i < COUNT; i++) {
        trial_free(trials[i]);
    }
}

CASE(requests, persistent_request_that_is_never_started, ANYWHERE)
{
    for (int kind = 0; kind < KINDS; kind++) {
        struct trial *trial =
            trial_create((struct plan){.kind = kind, .form = PERSISTENT, .count = 9});

        CHECK(call_init(&trial->call) == MPI_SUCCESS);
        CHECK(call_wait(&trial->call) == MPI_SUCCESS);
        CHECK(buffer_is_intact(&trial->output));
        trial_free(trial);
        trial_run((struct plan){.kind = kind, .count = 9});
    }
}

/* Handles of the call's own, so that freeing them drops the program's last reference. */
static void use_own_handles(struct call *call, int *arrays)
{
    MPI_Comm_dup(MPI_COMM_WORLD, &call->comm);
    call->send_type = type_strided(MPI_INT, 3);
    call->type = type_strided(MPI_INT, 3);
    call->op = operation_create(USER_ORDERED);
    call->counts = memcpy(arrays, call->counts, MAX_RANKS * sizeof(int));
    call->displacements = memcpy(arrays + MAX_RANKS, call->displacements, MAX_RANKS * sizeof(int));
}

/* The decoys move into the freed memory, so that a dangling pointer gives a wrong result. */
static void free_handles_while_pending(struct plan plan)
{
    struct trial *trial = trial_create(plan);
    struct call call = trial->call;
    int arrays[2 * MAX_RANKS];

    use_own_handles(&call, arrays);
    for (int turn = 0; turn < 2; turn++) {
        if (world_rank % 2 == turn) {
            CHECK(call_post(&call) == MPI_SUCCESS);
            MPI_Type_free(&call.send_type);
            MPI_Type_free(&call.type);
            MPI_Op_free(&call.op);
            MPI_Comm_free(&call.comm);
            memset(arrays, 0xff, sizeof(arrays));
        }
        meet_in_progress();
    }

    MPI_Datatype decoy_type = type_strided(MPI_CHAR, 5);
    MPI_Op decoy_op = operation_create(USER_COMMUTATIVE);

    CHECK(call_wait(&call) == MPI_SUCCESS);
    trial_check(trial);
    if (plan.form == PERSISTENT) {
        trial_refill(trial);
        MPI_Start(&call.request);
        CHECK(call_wait(&call) == MPI_SUCCESS);
    }
    call_free(&call);
    trial_finish(trial);
    MPI_Op_free(&decoy_op);
    MPI_Type_free(&decoy_type);
}

/* Stock Open MPI 4.1 crashes when the communicator is freed. */
CASE(requests, handles_and_count_arrays_freed_while_pending, NEEDS_ZSHARD)
{
    MPI_Datatype type = type_strided(MPI_INT, 3);

    for (int nth = 0; nth < 4 * KINDS; nth++) {
        struct plan plan = plan_pending(nth, nth < 2 * KINDS ? 2 : 7001);

        plan.type = type;
        plan.operation = USER_ORDERED;
        free_handles_while_pending(plan);
    }
    MPI_Type_free(&type);
}
