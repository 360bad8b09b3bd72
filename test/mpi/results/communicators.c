/* Communicators of every shape, and in numbers. */
#include "test/mpi/harness/served.h"
#include "test/mpi/harness/trial.h"

#include <stdlib.h>

static void use_and_free(MPI_Comm comm)
{
    if (comm != MPI_COMM_NULL) {
        trial_run_all((struct plan){.comm = comm, .count = 3, .operation = USER_ORDERED},
                      ALL_KINDS);
        trial_run_all((struct plan){.comm = comm, .count = 5003}, ALL_DATA);
        MPI_Comm_free(&comm);
    }
}

CASE(communicators, halves_reversed_and_partial, ANYWHERE)
{
    MPI_Comm comm;

    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, -world_rank, &comm);
    use_and_free(comm);
    MPI_Comm_split(MPI_COMM_WORLD, world_rank == 0 ? MPI_UNDEFINED : 0, -world_rank, &comm);
    use_and_free(comm);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &world_size, (int[]){1}, 1, &comm);
    use_and_free(comm);
    trial_run_all((struct plan){.comm = MPI_COMM_SELF, .count = 5003}, ALL_KINDS);
}

/* MPI orders collectives within a communicator only. */
CASE(communicators, posted_in_a_different_order_on_each_rank, ANYWHERE)
{
    enum { COUNT = 2 * KINDS };
    struct trial *trials[COUNT];
    MPI_Comm comms[COUNT];
    int order[COUNT];

    for (int i = 0; i < COUNT; i++) {
        struct plan plan = plan_pending(i, 20011);

        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        plan.comm = comms[i];
        trials[i] = trial_create(plan);
    }
    random_order(world_rank, order, COUNT);
    for (int i = 0; i < COUNT; i++) {
        trial_post(trials[order[i]]);
    }
    for (int i = 0; i < COUNT; i++) {
        trial_finish(trials[i]);
        MPI_Comm_free(&comms[i]);
    }
}

/* The stalled calls would take all of a process's staging memory if they could. */
CASE(large, stalled_communicator_blocks_no_other, NEEDS_PEERS)
{
    enum { COUNT = 2 * KINDS };
    struct trial *trials[COUNT];
    struct plan other = {.count = 40009};
    MPI_Comm stalled;

    MPI_Comm_dup(MPI_COMM_WORLD, &stalled);
    trial_run((struct plan){.kind = BARRIER, .comm = stalled});
    if (world_rank == 0) {
        trial_run_all(other, ALL_KINDS);
    }
    for (int i = 0; i < COUNT; i++) {
        struct plan plan = plan_pending(i, MIB / 4);

        plan.comm = stalled;
        plan.placement = i % 2 ? IN_PLACE : SEPARATE;
        trials[i] = trial_create(plan);
        trial_post(trials[i]);
    }
    if (world_rank != 0) {
        trial_run_all(other, ALL_KINDS);
    }
    for (int i = 0; i < COUNT; i++) {
        trial_finish(trials[i]);
    }
    MPI_Comm_free(&stalled);
}

/* MPI_Comm_idup posts its own reductions from progress, at different moments on each rank. */
CASE(communicators, idup_beside_pending_calls, ANYWHERE)
{
    for (int nth = 0; nth < 2 * KINDS; nth++) {
        struct trial *before = trial_create(plan_pending(nth, 5003));
        struct trial *after = trial_create(plan_pending(nth + 1, 3));
        MPI_Comm parent;
        MPI_Comm child;
        MPI_Request request;

        MPI_Comm_dup(MPI_COMM_WORLD, &parent);
        before->call.comm = after->call.comm = parent;
        trial_post(before);
        MPI_Comm_idup(parent, &child, &request);
        if (on_stock) {
            /* libnbc numbers those reductions and the program's calls together, and would hang. */
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else if ((world_rank + nth) % 2 == 0) {
            lag();
        }
        trial_post(after);
        trial_finish(after);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        trial_finish(before);
        trial_run((struct plan){.kind = nth % KINDS, .comm = child, .count = 3});
        MPI_Comm_free(&child);
        MPI_Comm_free(&parent);
    }
}

enum { THOUSANDS = 2000 };

CASE(large, thousands_of_communicators_at_once, ANYWHERE)
{
    MPI_Comm *comms = allocate(THOUSANDS * sizeof(MPI_Comm));

    for (int i = 0; i < 2 * THOUSANDS; i++) {
        if (i < THOUSANDS) {
            MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        }
        trial_run(
            (struct plan){.kind = i % KINDS, .comm = comms[i % THOUSANDS], .count = 1 + i % 300});
    }
    for (int i = 0; i < THOUSANDS; i++) {
        MPI_Comm_free(&comms[i]);
    }
    free(comms);
}

/* Each reuses the id, and perhaps the memory, of the one before, which a slow peer still reads. */
CASE(large, thousands_of_communicators_in_a_row, ANYWHERE)
{
    for (int i = 0; i < THOUSANDS; i++) {
        struct plan plan = {.kind = i % KINDS, .form = i % FORMS, .count = 1 + i % 300, .root = i};

        MPI_Comm_dup(MPI_COMM_WORLD, &plan.comm);
        if (i % 10 != 0) {
            trial_run(plan);
        }
        MPI_Comm_free(&plan.comm);
    }
}

CASE(hosts, spanning_communicator_is_served, NEEDS_PEERS)
{
    trial_run_all((struct plan){.count = 3}, ALL_KINDS);
    trial_run_all((struct plan){.count = 20011}, ALL_DATA);
}

CASE(hosts, communicator_within_a_host_is_served, NEEDS_PEERS)
{
    MPI_Comm host;
    int ranks;

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &ranks);
    CHECK(ranks < world_size);
    use_and_free(host);
}

/* For ranks whose wire-up fails. */
CASE(unreachable, every_served_call_is_an_error, NEEDS_PEERS | NEEDS_ZSHARD)
{
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    for (int nth = 0; nth < KINDS * FORMS; nth++) {
        struct plan plan = {.kind = nth % KINDS, .form = nth / KINDS, .count = nth % 2 ? 3 : 20011};
        struct trial *trial = trial_create(plan);
        int class;

        MPI_Error_class(call_run_uncounted(&trial->call), &class);
        CHECK_THAT(class == MPI_ERR_OTHER, "%s %s gave error class %d", form_names[plan.form],
                   kind_names[plan.kind], class);
        trial_free(trial);
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}
