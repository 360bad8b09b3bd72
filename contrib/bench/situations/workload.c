#include "workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Values repeat with this period. Later ranks give zeroes, so that sums are exact in a bfloat16. */
enum { PERIOD = 17, CONTRIBUTORS = 16, LINE = 64 };

void require(bool holds, const char *complaint)
{
    if (!holds) {
        (void)fprintf(stderr, "situations: %s\n", complaint);
        MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        abort();
    }
}

static char *allocate(const workload_t *work)
{
    size_t bytes = (work->span * (size_t)work->calls / LINE + 2) * LINE;
    char *memory = aligned_alloc(LINE, bytes);

    require(memory != NULL, "out of memory");
    memset(memory, 0, bytes);
    return memory + work->situation->offset;
}

workload_t workload_create(const situation_t *situation, collective_t collective,
                           const element_kind_t *kinds, size_t bytes)
{
    workload_t work = {.situation = situation,
                       .collective = collective,
                       .kind = kinds[situation->element],
                       .calls = situation->in_flight ? situation->in_flight : 1};
    size_t piece = situation->piece ? (size_t)situation->piece : 1;

    MPI_Comm_dup(MPI_COMM_WORLD, &work.comm);
    MPI_Comm_rank(work.comm, &work.rank);
    MPI_Comm_size(work.comm, &work.ranks);
    work.shard = ((bytes - 1) / work.kind.size / (size_t)work.ranks / piece + 1) * piece;
    if (situation->is_odd) {
        work.shard = work.shard * 7 / 10 | 1;
    }
    work.span = work.shard * (size_t)work.ranks * work.kind.size * (situation->piece ? 2 : 1);
    work.type = work.kind.type;
    if (situation->piece) {
        MPI_Datatype dense;
        MPI_Type_contiguous(situation->piece, work.kind.type, &dense);
        MPI_Type_create_resized(dense, 0, (MPI_Aint)(2 * piece * work.kind.size), &work.type);
        MPI_Type_commit(&work.type);
        MPI_Type_free(&dense);
    }
    work.input = allocate(&work);
    work.output = allocate(&work);
    work.expected = allocate(&work);
    return work;
}

void workload_destroy(workload_t *work)
{
    free(work->input - work->situation->offset);
    free(work->output - work->situation->offset);
    free(work->expected - work->situation->offset);
    if (work->situation->piece) {
        MPI_Type_free(&work->type);
    }
    MPI_Comm_free(&work->comm);
}

size_t workload_bytes(const workload_t *work)
{
    return work->shard * (size_t)work->ranks * work->kind.size;
}

static size_t shard_span(const workload_t *work)
{
    return work->span / (size_t)work->ranks;
}

/* Writes SHARDS from shard FIRST on, of the sum of the inputs of ranks LOW to HIGH. Gaps are 0. */
static void write_sum(const workload_t *work, char *to, int first, int shards, int low, int high,
                      int sample)
{
    size_t size = work->kind.size, piece = (size_t)work->situation->piece;
    size_t bytes = (size_t)shards * shard_span(work);
    size_t start = (size_t)first * shard_span(work) / size;
    size_t done = 0;

    for (size_t i = 0; i < PERIOD * (piece ? 2 * piece : 1) && done < bytes; i++, done += size) {
        int sum = 0;
        for (int rank = low; rank <= high && rank < CONTRIBUTORS && !(piece && i / piece % 2);
             rank++) {
            sum += (int)((start + i + (size_t)(5 * rank + sample)) % PERIOD);
        }
        element_store(work->situation->element, to + done, sum);
    }
    for (; done < bytes; done *= 2) {
        memcpy(to + done, to, done < bytes - done ? done : bytes - done);
    }
}

void workload_fill(const workload_t *work, int sample)
{
    bool gathers = work->collective == ALLGATHER;
    char *to = work->input;

    if (work->situation->is_in_place || work->collective == BCAST) {
        to = work->output + (gathers ? (size_t)work->rank * shard_span(work) : 0);
    }
    for (int call = 0; call < work->calls && (work->collective != BCAST || work->rank == 0);
         call++) {
        write_sum(work, to + (size_t)call * work->span, 0, gathers ? 1 : work->ranks, work->rank,
                  work->rank, sample + call);
    }
}

void workload_check(const workload_t *work, int sample)
{
    bool scatters = work->collective == REDUCE_SCATTER;

    for (int call = 0; call < work->calls; call++) {
        for (int rank = 0; rank < work->ranks && work->collective == ALLGATHER; rank++) {
            write_sum(work, work->expected + (size_t)rank * shard_span(work), 0, 1, rank, rank,
                      sample + call);
        }
        if (work->collective != ALLGATHER) {
            write_sum(work, work->expected, scatters ? work->rank : 0, scatters ? 1 : work->ranks,
                      0, work->collective == BCAST ? 0 : work->ranks - 1, sample + call);
        }
        require(memcmp(work->output + (size_t)call * work->span, work->expected,
                       scatters ? shard_span(work) : work->span) == 0,
                "a result is wrong, in the row after the last one printed");
    }
}

#define ISSUE(blocking, nonblocking, ...)                                                          \
    (request ? MPI_##nonblocking(__VA_ARGS__, work->comm, request)                                 \
             : MPI_##blocking(__VA_ARGS__, work->comm))

static void issue(const workload_t *work, int call, int root, MPI_Request *request)
{
    size_t at = (size_t)call * work->span;
    const void *in = work->situation->is_in_place ? MPI_IN_PLACE : work->input + at;
    void *out = work->output + at;
    int shard = (int)work->shard / (work->situation->piece ? work->situation->piece : 1);

    switch (work->collective) {
    case ALLGATHER:
        ISSUE(Allgather, Iallgather, in, shard, work->type, out, shard, work->type);
        break;
    case REDUCE_SCATTER:
        ISSUE(Reduce_scatter_block, Ireduce_scatter_block, in, out, shard, work->type,
              work->kind.sum);
        break;
    case ALLREDUCE:
        ISSUE(Allreduce, Iallreduce, in, out, shard * work->ranks, work->type, work->kind.sum);
        break;
    default:
        ISSUE(Bcast, Ibcast, out, shard * work->ranks, work->type, root);
    }
}

void workload_run(const workload_t *work, int root)
{
    MPI_Request requests[MOST_IN_FLIGHT];

    if (!work->situation->in_flight) {
        issue(work, 0, root, NULL);
        return;
    }
    for (int call = 0; call < work->calls; call++) {
        issue(work, call, root, &requests[call]);
    }
    MPI_Waitall(work->calls, requests, MPI_STATUSES_IGNORE);
}
