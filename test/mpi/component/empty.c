/* Calls of zero elements, which zshard sees though Open MPI's bindings drop them. */
#include "test/mpi/harness/datatypes.h"
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/served.h"
#include "test/mpi/harness/trial.h"

#include <stdlib.h>
#include <string.h>

enum { PROMISE = NEEDS_PEERS | NEEDS_ZSHARD, OLD_BYTE = 0x33 };

/* Rank 0 is the root, and rank 1 has a count of its own. */
static void broadcast(MPI_Comm comm, enum form form, int root_count, int odd_count, int count)
{
    count = world_rank == 1 ? odd_count : count;
    count = world_rank == 0 ? root_count : count;

    struct buffer buffer = buffer_create(MPI_INT, count, 0);
    size_t bytes = (size_t)count * sizeof(int);
    int *values = memset(allocate(bytes), world_rank == 0 ? 0 : OLD_BYTE, bytes);
    struct call call = {.kind = BCAST,
                        .form = form,
                        .comm = comm,
                        .recv = buffer_address(&buffer, 0),
                        .count = count,
                        .type = MPI_INT};
    int wrong = 0;

    buffer_write(&buffer, 0, count, values);
    CHECK(errors_run(&call) == (count < root_count ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    buffer_read(&buffer, 0, count, values);
    for (int i = 0; i < count; i++) {
        wrong += values[i] != (i < root_count ? 0 : -1);
    }
    CHECK_THAT(wrong == 0 && buffer_is_intact(&buffer), "%s, %d against the root's %d",
               form_names[form], count, root_count);
    free(values);
    buffer_free(&buffer);
    trial_run((struct plan){.comm = comm, .kind = BCAST, .form = form, .count = 9});
}

CASE(empty_batch, an_empty_root_pads_its_receivers, PROMISE)
{
    MPI_Comm comm = errors_communicator("batches");

    for (enum form form = 0; form < FORMS; form++) {
        broadcast(comm, form, 0, 3, 0);
        broadcast(comm, form, 0, 70000, 5);
    }
    MPI_Comm_free(&comm);
}

CASE(empty_batch, an_empty_receiver_is_truncated, PROMISE)
{
    MPI_Comm comm = errors_communicator("batches");

    for (enum form form = 0; form < FORMS; form++) {
        broadcast(comm, form, 3, 0, 3);
        broadcast(comm, form, 70000, 0, 70000);
    }
    MPI_Comm_free(&comm);
}

static void run_empty(MPI_Comm comm, enum kind kind, enum form form, int count, MPI_Datatype type)
{
    int counts[MAX_RANKS];
    int displacements[MAX_RANKS] = {0};
    char input = 0;
    char output = OLD_BYTE;

    for (int rank = 0; rank < MAX_RANKS; rank++) {
        counts[rank] = count;
    }

    struct call call = {.kind = kind,
                        .form = form,
                        .comm = comm,
                        .send = &input,
                        .send_count = count,
                        .send_type = type,
                        .recv = &output,
                        .count = count,
                        .counts = counts,
                        .displacements = displacements,
                        .type = type,
                        .op = MPI_SUM};

    CHECK(call_run_uncounted(&call) == MPI_SUCCESS && output == OLD_BYTE);
}

/* A call with data follows each, to show that the ranks are still in step. */
static void run_all_empty(MPI_Comm comm, bool declined)
{
    for (int nth = 0; nth < BARRIER * FORMS; nth++) {
        struct plan plan = {.comm = comm, .kind = nth / FORMS, .form = nth % FORMS, .count = 5};

        plan.declined = declined;
        run_empty(comm, plan.kind, plan.form, 0, MPI_INT);
        trial_run(plan);
    }
}

CASE(empty, on_all_ranks_is_legal, ANYWHERE)
{
    run_all_empty(MPI_COMM_WORLD, false);
    run_all_empty(MPI_COMM_SELF, false);
}

/* Stock Open MPI drops the one and not the other. */
CASE(empty, a_count_of_zero_matches_an_empty_type, NEEDS_ZSHARD)
{
    MPI_Datatype empty = type_contiguous(MPI_INT, 0);

    for (int nth = 0; nth < 2 * BARRIER * FORMS; nth++) {
        struct plan plan = {.kind = nth / FORMS / 2, .form = nth % FORMS, .count = 5};
        bool by_type = (world_rank + nth) % 2;

        /* A reduction's counts and types must be the same on all ranks. */
        if (MOVES & 1U << plan.kind) {
            run_empty(MPI_COMM_WORLD, plan.kind, plan.form, by_type ? 3 : 0,
                      by_type ? empty : MPI_INT);
            trial_run(plan);
        }
    }
    MPI_Type_free(&empty);
}

CASE(empty, on_an_intercommunicator_is_legal, NEEDS_PEERS)
{
    MPI_Comm half;
    MPI_Comm inter;

    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank % 2, 0, &inter);
    for (enum kind kind = ALLGATHER; kind <= ALLREDUCE; kind++) {
        run_empty(inter, kind, BLOCKING, 0, MPI_INT);
    }
    MPI_Barrier(inter);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

/* For a job in which some rank drops them. A call that was seen would meet the others' sum. */
CASE(dropped, empty_calls_on_one_rank_are_dropped_on_all, PROMISE)
{
    if (world_rank == 0) {
        CHECK(MPI_Bcast(&(int){0}, 0, MPI_INT, 0, MPI_COMM_WORLD) == MPI_SUCCESS);
    }
    trial_run((struct plan){.kind = ALLREDUCE, .count = 3});
}

CASE(outranked, empty_calls_are_left_alone, ANYWHERE)
{
    run_all_empty(MPI_COMM_WORLD, true);
    CHECK(counter_read(ALLREDUCE_CALLS) == 0 && counter_read(BCAST_CALLS) == 0);
}
