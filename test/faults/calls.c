/* Calls that take each path: slots, staged copies, pipes and buckets, summaries and rings. */
#include "victim.h"

#include <stdlib.h>
#include <string.h>

enum { ALLREDUCE, ALLGATHER, REDUCE_SCATTER, BCAST, KINDS };

static int *input, *output;
/* Differs from call to call, so that stale bytes are wrong. */
static int salt;

static int value(int owner, int index)
{
    return (owner + 1) * (index % 1021 + 1) + salt;
}

static int sum(int index)
{
    return ranks * (ranks + 1) / 2 * (index % 1021 + 1) + ranks * salt;
}

void calls_prepare(void)
{
    input = calloc(MOST_COUNT, sizeof *input);
    output = calloc(MOST_COUNT, sizeof *output);
    REQUIRE(input && output);
}

MPI_Comm calls_communicator(MPI_Comm parent)
{
    MPI_Comm comm;

    MPI_Comm_dup(parent, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    return comm;
}

/* Blocking if `request` is NULL. */
static int start(MPI_Comm comm, int kind, int count, MPI_Request *request)
{
    int shard = count / ranks;

    switch (kind) {
    case ALLREDUCE:
        return request ? MPI_Iallreduce(input, output, count, MPI_INT, MPI_SUM, comm, request)
                       : MPI_Allreduce(input, output, count, MPI_INT, MPI_SUM, comm);
    case ALLGATHER:
        return request
                   ? MPI_Iallgather(input, shard, MPI_INT, output, shard, MPI_INT, comm, request)
                   : MPI_Allgather(input, shard, MPI_INT, output, shard, MPI_INT, comm);
    case REDUCE_SCATTER:
        return request ? MPI_Ireduce_scatter_block(input, output, shard, MPI_INT, MPI_SUM, comm,
                                                   request)
                       : MPI_Reduce_scatter_block(input, output, shard, MPI_INT, MPI_SUM, comm);
    default:
        memcpy(output, input, (size_t)count * sizeof *output);
        return request ? MPI_Ibcast(output, count, MPI_INT, 0, comm, request)
                       : MPI_Bcast(output, count, MPI_INT, 0, comm);
    }
}

static void check_output(int kind, int count)
{
    int shard = count / ranks;
    int length = kind == REDUCE_SCATTER ? shard : kind == ALLGATHER ? shard * ranks : count;

    for (int i = 0; i < length; i++) {
        int expected = kind == ALLREDUCE        ? sum(i)
                       : kind == ALLGATHER      ? value(i / shard, i % shard)
                       : kind == REDUCE_SCATTER ? sum(rank * shard + i)
                                                : value(0, i);
        REQUIRE(output[i] == expected);
    }
}

static int call(MPI_Comm comm, int kind, int count, bool is_blocking)
{
    MPI_Request request;

    salt++;
    for (int i = 0; i < count; i++) {
        input[i] = value(rank, i);
    }
    int status = start(comm, kind, count, is_blocking ? NULL : &request);
    if (status == MPI_SUCCESS && !is_blocking) {
        /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): start() has posted it */
        status = MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (status == MPI_SUCCESS) {
        check_output(kind, count);
    }
    return status != MPI_SUCCESS;
}

int calls_of_every_path(MPI_Comm comm)
{
    static const int counts[] = {12, 3000, 90000};
    int errors = 0;

    for (size_t size = 0; size < sizeof counts / sizeof *counts; size++) {
        for (int kind = 0; kind < KINDS; kind++) {
            errors += call(comm, kind, counts[size], true);
            errors += call(comm, kind, counts[size], false);
        }
    }
    /* Too large for the first segment of buckets. */
    errors += call(comm, ALLREDUCE, MOST_COUNT, false);
    return errors + (MPI_Barrier(comm) != MPI_SUCCESS);
}

int calls_broadcast(MPI_Comm comm, int count)
{
    return call(comm, BCAST, count, false);
}
