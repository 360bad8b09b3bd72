#include "exercise.h"

#include <stdio.h>
#include <stdlib.h>

void require(bool holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "FAIL: %s\n", what);
        _Exit(EXIT_FAILURE);
    }
}

#if OMPI_MAJOR_VERSION >= 5

/* sessions/common.sh derives the bytes in the report from COUNT. */
enum { COUNT = 1000, MAX_RANKS = 8 };
enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

struct run {
    MPI_Comm comm;
    enum form form;
    int rank, ranks;
    int counts[MAX_RANKS], reversed[MAX_RANKS];
    int in[MAX_RANKS * COUNT], out[MAX_RANKS * COUNT];
};

/* The analyzer knows neither persistent collectives nor most nonblocking ones. */
/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */

#define CALL(blocking, nonblocking, ...)                                                           \
    do {                                                                                           \
        MPI_Request request = MPI_REQUEST_NULL;                                                    \
        if (run->form == BLOCKING) {                                                               \
            MPI_##blocking(__VA_ARGS__);                                                           \
        } else if (run->form == NONBLOCKING) {                                                     \
            MPI_##nonblocking(__VA_ARGS__, &request);                                              \
        } else {                                                                                   \
            MPI_##blocking##_init(__VA_ARGS__, MPI_INFO_NULL, &request);                           \
            MPI_Start(&request);                                                                   \
        }                                                                                          \
        finish(&request);                                                                          \
    } while (0)

static void finish(MPI_Request *request)
{
    MPI_Wait(request, MPI_STATUS_IGNORE);
    if (*request != MPI_REQUEST_NULL) {
        MPI_Request_free(request);
    }
}

static int value(int rank, int index)
{
    return (rank + 1) * (index + 1);
}

/* That part of the output holds `factor` times rank 0's input from `first` on. It is then wiped. */
static void expect(struct run *run, int at, int count, int first, int factor, const char *what)
{
    for (int i = 0; i < count; i++) {
        require(run->out[at + i] == factor * value(0, first + i), what);
        run->out[at + i] = 0;
    }
}

static void gather(struct run *run)
{
    CALL(Allgather, Iallgather, run->in, COUNT, MPI_INT, run->out, COUNT, MPI_INT, run->comm);
    for (int rank = 0; rank < run->ranks; rank++) {
        expect(run, rank * COUNT, COUNT, 0, rank + 1, "allgather");
    }
    CALL(Allgatherv, Iallgatherv, run->in, COUNT, MPI_INT, run->out, run->counts, run->reversed,
         MPI_INT, run->comm);
    for (int rank = 0; rank < run->ranks; rank++) {
        expect(run, run->reversed[rank], COUNT, 0, rank + 1, "allgatherv");
    }
}

static void reduce(struct run *run)
{
    int factor = run->ranks * (run->ranks + 1) / 2;

    CALL(Reduce_scatter, Ireduce_scatter, run->in, run->out, run->counts, MPI_INT, MPI_SUM,
         run->comm);
    expect(run, 0, COUNT, run->rank * COUNT, factor, "reduce_scatter");
    CALL(Reduce_scatter_block, Ireduce_scatter_block, run->in, run->out, COUNT, MPI_INT, MPI_SUM,
         run->comm);
    expect(run, 0, COUNT, run->rank * COUNT, factor, "reduce_scatter_block");
    CALL(Allreduce, Iallreduce, run->in, run->out, COUNT, MPI_INT, MPI_SUM, run->comm);
    expect(run, 0, COUNT, 0, factor, "allreduce");
}

static void broadcast_and_meet(struct run *run)
{
    int root = run->ranks - 1;

    CALL(Bcast, Ibcast, run->rank == root ? run->in : run->out, COUNT, MPI_INT, root, run->comm);
    expect(run, 0, run->rank == root ? 0 : COUNT, 0, root + 1, "bcast");
    CALL(Barrier, Ibarrier, run->comm);
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

void exercise(MPI_Comm comm)
{
    struct run run = {.comm = comm};

    MPI_Comm_rank(comm, &run.rank);
    MPI_Comm_size(comm, &run.ranks);
    require(run.ranks <= MAX_RANKS, "too many ranks");
    for (int rank = 0; rank < run.ranks; rank++) {
        run.counts[rank] = COUNT;
        run.reversed[rank] = (run.ranks - 1 - rank) * COUNT;
    }
    for (int i = 0; i < MAX_RANKS * COUNT; i++) {
        run.in[i] = value(run.rank, i);
    }
    for (run.form = BLOCKING; run.form < FORMS; run.form++) {
        gather(&run);
        reduce(&run);
        broadcast_and_meet(&run);
    }
}

#endif
