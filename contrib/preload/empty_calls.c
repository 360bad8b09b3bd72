/*
 * libzshard_empty, for LD_PRELOAD. Each wrapper lets Open MPI check the arguments and drop the
 * call, and then hands a dropped call to the component. Without the component it changes nothing.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#include <mpi-ext.h>

#include "component/empty_calls.h"

zs_empty_call_fn *ZS_EMPTY_CALL_HOOK;

/* Before MPI 4, persistent collectives are an extension, under other names. */
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define PERSISTENT(name) MPI_##name##_init
#define NEXT_PERSISTENT(name) PMPI_##name##_init
#else
#define PERSISTENT(name) MPIX_##name##_init
#define NEXT_PERSISTENT(name) PMPIX_##name##_init
#endif

static int pass_on(int collective, int form, int root, MPI_Comm comm, MPI_Request *request)
{
    int error = ZS_EMPTY_CALL_HOOK ? ZS_EMPTY_CALL_HOOK(collective, form, root, comm, request)
                                   : MPI_SUCCESS;

    if (error != MPI_SUCCESS) {
        PMPI_Comm_call_errhandler(comm, error);
    }
    return error;
}

static bool all_zero(const int *counts, MPI_Comm comm)
{
    int is_inter;
    int ranks;

    PMPI_Comm_test_inter(comm, &is_inter);
    PMPI_Comm_size(comm, &ranks);
    while (!is_inter && ranks > 0 && counts[ranks - 1] == 0) {
        ranks--;
    }
    return ranks == 0;
}

/* `is_dropped` is the test that Open MPI's own binding makes. */
#define WRAP(call, is_dropped, collective, form, root, request)                                    \
    int error = (call);                                                                            \
    return error == MPI_SUCCESS && (is_dropped)                                                    \
               ? pass_on(ZS_EMPTY_##collective, ZS_EMPTY_##form, root, comm, request)              \
               : error

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int MPI_Bcast(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm)
{
    WRAP(PMPI_Bcast(buffer, count, type, root, comm), count == 0, BCAST, BLOCKING, root, NULL);
}

int MPI_Ibcast(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm,
               MPI_Request *request)
{
    WRAP(PMPI_Ibcast(buffer, count, type, root, comm, request), count == 0, BCAST, NONBLOCKING,
         root, request);
}

int MPI_Allgather(const void *send, int send_count, MPI_Datatype send_type, void *receive,
                  int count, MPI_Datatype type, MPI_Comm comm)
{
    WRAP(PMPI_Allgather(send, send_count, send_type, receive, count, type, comm),
         count == 0 || (send != MPI_IN_PLACE && send_count == 0), ALLGATHER, BLOCKING, 0, NULL);
}

int MPI_Allgatherv(const void *send, int send_count, MPI_Datatype send_type, void *receive,
                   const int counts[], const int displacements[], MPI_Datatype type, MPI_Comm comm)
{
    WRAP(PMPI_Allgatherv(send, send_count, send_type, receive, counts, displacements, type, comm),
         all_zero(counts, comm), ALLGATHER, BLOCKING, 0, NULL);
}

int MPI_Allreduce(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm)
{
    WRAP(PMPI_Allreduce(send, receive, count, type, op, comm), count == 0, ALLREDUCE, BLOCKING, 0,
         NULL);
}

int MPI_Iallreduce(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request *request)
{
    WRAP(PMPI_Iallreduce(send, receive, count, type, op, comm, request), count == 0, ALLREDUCE,
         NONBLOCKING, 0, request);
}

int PERSISTENT(Allreduce)(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op,
                          MPI_Comm comm, MPI_Info info, MPI_Request *request)
{
    WRAP(NEXT_PERSISTENT(Allreduce)(send, receive, count, type, op, comm, info, request),
         count == 0, ALLREDUCE, PERSISTENT, 0, request);
}

int MPI_Reduce_scatter_block(const void *send, void *receive, int count, MPI_Datatype type,
                             MPI_Op op, MPI_Comm comm)
{
    WRAP(PMPI_Reduce_scatter_block(send, receive, count, type, op, comm), count == 0,
         REDUCE_SCATTER, BLOCKING, 0, NULL);
}

int MPI_Ireduce_scatter_block(const void *send, void *receive, int count, MPI_Datatype type,
                              MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    WRAP(PMPI_Ireduce_scatter_block(send, receive, count, type, op, comm, request), count == 0,
         REDUCE_SCATTER, NONBLOCKING, 0, request);
}

int MPI_Reduce_scatter(const void *send, void *receive, const int counts[], MPI_Datatype type,
                       MPI_Op op, MPI_Comm comm)
{
    WRAP(PMPI_Reduce_scatter(send, receive, counts, type, op, comm), all_zero(counts, comm),
         REDUCE_SCATTER, BLOCKING, 0, NULL);
}

int MPI_Ireduce_scatter(const void *send, void *receive, const int counts[], MPI_Datatype type,
                        MPI_Op op, MPI_Comm comm, MPI_Request *request)
{
    WRAP(PMPI_Ireduce_scatter(send, receive, counts, type, op, comm, request),
         all_zero(counts, comm), REDUCE_SCATTER, NONBLOCKING, 0, request);
}

int PERSISTENT(Reduce_scatter)(const void *send, void *receive, const int counts[],
                               MPI_Datatype type, MPI_Op op, MPI_Comm comm, MPI_Info info,
                               MPI_Request *request)
{
    WRAP(NEXT_PERSISTENT(Reduce_scatter)(send, receive, counts, type, op, comm, info, request),
         all_zero(counts, comm), REDUCE_SCATTER, PERSISTENT, 0, request);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
