/* Calls whose totals report.test knows. */
#include "test/mpi/harness/trial.h"

/* For two ranks. No reduce-scatter, so the report must have no line for it. */
CASE(report, known_calls, NEEDS_PEERS | NEEDS_ZSHARD)
{
    /* Four calls each, since a persistent request is started twice. */
    trial_run_all((struct plan){.count = 10}, 1 << ALLREDUCE | 1 << BARRIER);

    struct trial *gather = trial_create(plan_pending(ALLGATHER, MIB / 4));
    struct call repeat = gather->call;

    trial_post(gather);
    CHECK(call_run(&repeat) == MPI_SUCCESS);
    trial_finish(gather);

    struct buffer batch = buffer_create(MPI_INT, 8, 0);
    struct call bcast = {
        .kind = BCAST,
        .comm = MPI_COMM_WORLD,
        .recv = buffer_address(&batch, 0),
        .count = world_rank == 1 ? 5 : 8,
        .type = MPI_INT,
        .root = 1,
    };

    CHECK(call_run(&bcast) == MPI_SUCCESS);
    buffer_free(&batch);
}
