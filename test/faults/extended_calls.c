/* Calls that allocate more than the plain ones: derived types, persistent requests, and zshard.h.
 */
#include "victim.h"

#include <string.h>

#include "api/zshard.h"

#if OMPI_MAJOR_VERSION >= 5
#define PERSISTENT(name) MPI_##name##_init
#else
#include <mpi-ext.h>
#define PERSISTENT(name) MPIX_##name##_init
#endif

enum { COUNT = 2000, MOST_RANKS = 8, TENSORS = 3 };

static int shards[TENSORS][COUNT], tensors[TENSORS][MOST_RANKS * COUNT];

/* The other ranks cannot hear of such an error, so a program can only end the job. */
static void require_locally(int status)
{
    if (status != MPI_SUCCESS) {
        REQUIRE(status == MPI_ERR_NO_MEM);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void fill(void)
{
    for (int i = 0; i < TENSORS * COUNT; i++) {
        shards[i / COUNT][i % COUNT] = (rank + 1) * i;
    }
    memset(tensors, 0, sizeof tensors);
}

static int sum(int index)
{
    return ranks * (ranks + 1) / 2 * index;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): an MPI_User_function */
static void add_firsts(void *left, void *right, int *count, MPI_Datatype *type)
{
    (void)type;
    for (int i = 0; i < 2 * *count; i += 2) {
        ((int *)right)[i] += ((int *)left)[i];
    }
}

static int reduce_every_other(MPI_Comm comm)
{
    MPI_Datatype spaced;
    MPI_Op op;
    MPI_Request request;
    int status = MPI_SUCCESS;

    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(add_firsts, 1, &op);
    fill();
    REQUIRE(PERSISTENT(Allreduce)(shards[0], tensors[0], COUNT / 2, spaced, op, comm, MPI_INFO_NULL,
                                  &request) == MPI_SUCCESS);
    for (int start = 0; start < 2 && status == MPI_SUCCESS; start++) {
        MPI_Start(&request);
        status = MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    for (int i = 0; i < COUNT && status == MPI_SUCCESS; i++) {
        REQUIRE(tensors[0][i] == (i % 2 ? 0 : sum(i)));
    }
    if (request != MPI_REQUEST_NULL) {
        MPI_Request_free(&request);
    }
    MPI_Op_free(&op);
    MPI_Type_free(&spaced);
    return status != MPI_SUCCESS;
}

static int gather_a_list(MPI_Comm comm)
{
    const void *sends[] = {shards[0], shards[1], shards[2]};
    void *receives[] = {tensors[0], tensors[1], tensors[2]};
    const MPI_Count counts[] = {COUNT, COUNT / 2, COUNT};
    MPI_Request request;

    fill();
    require_locally(
        MPIX_Zshard_allgather_coalesced(TENSORS, sends, receives, counts, MPI_INT, comm, &request));
    if (MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS) {
        return 1;
    }
    for (int tensor = 0; tensor < TENSORS; tensor++) {
        int count = (int)counts[tensor];
        for (int i = 0; i < count * ranks; i++) {
            REQUIRE(tensors[tensor][i] == (i / count + 1) * (tensor * COUNT + i % count));
        }
    }
    return 0;
}

static int reduce_under_a_hold(MPI_Comm comm)
{
    MPIX_Zshard_reducer reducer;
    MPIX_Zshard_hold hold;
    MPI_Request requests[TENSORS];
    int errors = 0;

    fill();
    require_locally(
        MPIX_Zshard_reducer_create(2 * sizeof *shards, MPI_INT, MPI_SUM, comm, &reducer));
    require_locally(
        MPIX_Zshard_guard_hold(1, (void *[]){shards}, (MPI_Count[]){sizeof shards}, &hold));
    for (int tensor = 0; tensor < TENSORS; tensor++) {
        require_locally(MPIX_Zshard_reducer_add(reducer, shards[tensor], COUNT, &requests[tensor]));
    }
    MPIX_Zshard_reducer_free(&reducer);
    MPIX_Zshard_guard_release(&hold);
    for (int tensor = 0; tensor < TENSORS; tensor++) {
        bool has_failed = MPI_Wait(&requests[tensor], MPI_STATUS_IGNORE) != MPI_SUCCESS;
        for (int i = 0; i < COUNT && !has_failed; i++) {
            REQUIRE(shards[tensor][i] == sum(tensor * COUNT + i));
        }
        errors += has_failed;
    }
    return errors;
}

int calls_extended(MPI_Comm comm)
{
    REQUIRE(ranks <= MOST_RANKS);

    int errors = reduce_every_other(comm);
    errors += gather_a_list(comm);
    return errors + reduce_under_a_hold(comm);
}
