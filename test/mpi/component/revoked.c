/* Under MPI's fault tolerance, calls on a revoked communicator fail, and the job goes on. */
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/served.h"
#include "test/mpi/harness/trial.h"

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef OMPI_HAVE_MPI_EXT_FTMPI

enum { PROMISE = NEEDS_PEERS | NEEDS_ZSHARD };

static void expect_failure(struct plan plan, int class)
{
    struct trial *trial = trial_create(plan);
    int found = errors_class(call_run_uncounted(&trial->call));

    CHECK_THAT(found == class, "%s %s of %d: class %d", form_names[plan.form],
               kind_names[plan.kind], plan.count, found);
    trial_free(trial);
}

/* Open MPI itself checks only in some bindings, and a broadcast's root waits for nobody. */
static void expect_all_fail(MPI_Comm comm, int class)
{
    for (int nth = 0; nth < KINDS * FORMS; nth++) {
        expect_failure(
            (struct plan){.comm = comm, .kind = nth / FORMS, .form = nth % FORMS, .count = 3},
            class);
    }
}

static void go_on_without(MPI_Comm comm, int survivors)
{
    MPI_Comm shrunk;
    int size;

    CHECK(MPIX_Comm_shrink(comm, &shrunk) == MPI_SUCCESS);
    MPI_Comm_free(&comm);
    MPI_Comm_size(shrunk, &size);
    CHECK(size == survivors);
    trial_run((struct plan){.comm = shrunk, .kind = ALLREDUCE, .count = 70000});
    MPI_Comm_free(&shrunk);
}

static void revoke_while_others_wait(struct plan plan, bool is_first_call)
{
    plan.comm = errors_communicator("model");
    if (!is_first_call) {
        trial_run(plan);
    }
    meet_in_progress();
    if (world_rank == 0) {
        lag();
        MPIX_Comm_revoke(plan.comm);
    } else {
        expect_failure(plan, MPIX_ERR_REVOKED);
    }
    expect_all_fail(plan.comm, MPIX_ERR_REVOKED);
    go_on_without(plan.comm, world_size);
}

/* For a coll_zshard_bucket_idle of 0. */
CASE(revoked, waiting_and_later_calls_fail, PROMISE)
{
    for (int nth = 0; nth < 4 * FORMS; nth++) {
        revoke_while_others_wait(
            (struct plan){.kind = ALLREDUCE, .form = nth / 4, .count = nth % 2 ? MIB / 4 : 3},
            nth % 4 > 1);
    }
    while (!on_many_hosts && counter_read(BUCKET_MEMORY) > 0) {
        progress();
    }
}

/* The survivors end by themselves, since they cannot meet the dead. The shell test reads the lines.
 */
static void lose_last_rank(bool is_first_call)
{
    struct plan plan = {.comm = errors_communicator("model"), .kind = ALLREDUCE, .count = MIB};

    if (!is_first_call) {
        trial_run(plan);
    }
    meet_in_progress();
    if (world_rank == world_size - 1) {
        lag();
        raise(SIGKILL);
    }
    expect_failure(plan, MPIX_ERR_PROC_FAILED);
    expect_all_fail(plan.comm, MPIX_ERR_PROC_FAILED);
    go_on_without(plan.comm, world_size - 1);
    served_close();
    MPI_Finalize();
    puts("survivor");
    exit(EXIT_SUCCESS);
}

CASE(dead_rank, in_a_later_call, PROMISE)
{
    lose_last_rank(false);
}

CASE(dead_rank, in_the_first_call, PROMISE)
{
    lose_last_rank(true);
}

#endif
