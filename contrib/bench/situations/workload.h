/* One collective in one situation: its buffers, its calls, and the check of its results. */
#ifndef ZS_BENCH_WORKLOAD_H
#define ZS_BENCH_WORKLOAD_H

#include <stdbool.h>

#include "elements.h"

typedef enum { ALLGATHER, REDUCE_SCATTER, ALLREDUCE, BCAST, COLLECTIVES } collective_t;

enum { MOST_IN_FLIGHT = 256, MOST_THREADS = 2 };

typedef struct {
    const char *name;
    element_t element;
    bool is_odd, is_in_place;
    size_t offset; /* of the buffers from a cache line */
    int piece;     /* if set, a gap of so many elements follows as many */
    int in_flight; /* if set, so many nonblocking calls are pending at once */
    int threads;   /* if set, each has buffers and a communicator of its own */
} situation_t;

typedef struct {
    const situation_t *situation;
    collective_t collective;
    element_kind_t kind;
    MPI_Comm comm;
    int rank, ranks, calls;
    size_t shard, span; /* elements of a rank's shard, and bytes of a call's part of a buffer */
    MPI_Datatype type;  /* of a piece with its gap, or of an element */
    char *input, *output, *expected;
} workload_t;

/* Ends the job unless it HOLDS. */
void require(bool holds, const char *complaint);

/* BYTES is a call's whole tensor. */
workload_t workload_create(const situation_t *situation, collective_t collective,
                           const element_kind_t *kinds, size_t bytes);
void workload_destroy(workload_t *work);
size_t workload_bytes(const workload_t *work);
void workload_fill(const workload_t *work, int sample);
void workload_run(const workload_t *work, int root);
/* After one fill and one run with root 0. */
void workload_check(const workload_t *work, int sample);

#endif
