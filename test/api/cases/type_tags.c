/* Type tags: ranks must agree on them, in every kind of call. */
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/messages.h"

#include "api/zshard.h"

enum {
    PLAIN_GATHER,
    RAGGED_GATHER,
    LIST_GATHER,
    PLAIN_SUM,
    PLAIN_BCAST,
    COUNTED_BCAST,
    LIST_BCAST,
    CALLS
};

/* Returns the error class, and checks the result if there is none. */
static int run(int kind, MPI_Comm comm)
{
    int numbers[MAX_RANKS] = {0}, counts[MAX_RANKS], starts[MAX_RANKS];
    int error = MPI_SUCCESS;
    MPI_Request request;
    MPI_Count told;

    for (int rank = 0; rank < world_size; rank++) {
        counts[rank] = rank == 0;
        starts[rank] = rank;
    }
    numbers[0] = world_rank == 0 ? 7 : 0;
    switch (kind) {
    case PLAIN_GATHER:
        MPI_Iallgather(MPI_IN_PLACE, 0, MPI_INT, numbers, 1, MPI_INT, comm, &request);
        error = MPI_Wait(&request, MPI_STATUS_IGNORE);
        break;
    case RAGGED_GATHER:
        error = MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_INT, numbers, counts, starts, MPI_INT, comm);
        break;
    case LIST_GATHER:
        error = MPIX_Zshard_allgather_coalesced(1, NULL, (void *[]){numbers}, (MPI_Count[]){1},
                                                MPI_INT, comm, NULL);
        break;
    case PLAIN_SUM:
        error = MPI_Allreduce(MPI_IN_PLACE, numbers, 2, MPI_INT, MPI_SUM, comm);
        break;
    case PLAIN_BCAST:
        error = MPI_Bcast(numbers, 1, MPI_INT, 0, comm);
        break;
    case COUNTED_BCAST:
        error = MPIX_Zshard_bcast(numbers, 1, MPI_INT, 0, &told, comm, NULL);
        break;
    default:
        error = MPIX_Zshard_bcast_coalesced(1, (void *[]){numbers}, (MPI_Count[]){1}, MPI_INT, 0,
                                            comm, NULL);
    }
    CHECK_THAT(error != MPI_SUCCESS || numbers[0] == 7, "kind %d gave %d", kind, numbers[0]);
    return errors_class(error);
}

CASE(type_tags, that_differ_are_a_mismatch, NEEDS_ZSHARD | NEEDS_PEERS)
{
    MPI_Comm comm = errors_communicator("tagged");
    bool is_odd = world_rank == world_size - 1;

    messages_begin();
    for (int kind = 0; kind < CALLS; kind++) {
        CHECK(MPIX_Zshard_set_type_tag(comm, 255) == MPI_SUCCESS);
        CHECK(run(kind, comm) == MPI_SUCCESS);
        CHECK(MPIX_Zshard_set_type_tag(comm, is_odd ? 255 : 0) == MPI_SUCCESS);
        int class = run(kind, comm);
        /* The others may leave a broadcast unaware. */
        CHECK_THAT(class == MPI_ERR_TYPE ||
                       (class == MPI_SUCCESS && kind >= PLAIN_BCAST && !is_odd),
                   "class %d for kind %d", class, kind);
        CHECK(MPI_Barrier(comm) == MPI_SUCCESS);
    }
    messages_end();
    CHECK_PRINTED(CALLS, "zshard: mismatch");
    CHECK_PRINTED(CALLS, ", type tag 255");
    MPI_Comm_free(&comm);
}

CASE(type_tags, must_fit_a_byte, NEEDS_ZSHARD)
{
    MPI_Comm comm = errors_communicator("tagged");

    CHECK(errors_class(MPIX_Zshard_set_type_tag(comm, -1)) == MPI_ERR_ARG);
    CHECK(errors_class(MPIX_Zshard_set_type_tag(comm, 256 + world_rank)) == MPI_ERR_ARG);
    CHECK(errors_take_count() == 2);
    CHECK(run(PLAIN_SUM, comm) == MPI_SUCCESS);
    MPI_Comm_free(&comm);
}
