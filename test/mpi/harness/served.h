/* Reads zshard's performance variables, to prove that it and no other component served a call. */
#ifndef TEST_SERVED_H
#define TEST_SERVED_H

#include "call.h"

enum counter {
    ALLGATHER_CALLS,
    ALLGATHER_BYTES,
    REDUCE_SCATTER_CALLS,
    REDUCE_SCATTER_BYTES,
    ALLREDUCE_CALLS,
    ALLREDUCE_BYTES,
    BCAST_CALLS,
    BCAST_BYTES,
    BARRIER_CALLS,
    BARRIER_BYTES,
    ALLTOALL_CALLS,
    ALLTOALL_BYTES,
    GATHER_CALLS,
    GATHER_BYTES,
    SCATTER_CALLS,
    SCATTER_BYTES,
    REDUCE_CALLS,
    REDUCE_BYTES,
    SCAN_CALLS,
    SCAN_BYTES,
    REPEATED_GATHERS,
    UNWRITTEN_BYTES,
    SHORT_BCASTS,
    BUCKETS,
    BUCKET_OVERFLOWS,
    BUCKET_MEMORY,
    DEVICE_CALLS,
    STAGED_CALLS,
    DEVICE_MEMORY,
    SWAPPED_CALLS,
    NCCL_CALLS,
    ALLREDUCE_WAITING,
    ALLREDUCE_MOVING,
    STRAGGLER_RANK,
    STRAGGLER_PERCENT,
    STRAGGLER_WAITING,
    REPLAYED_CALLS,
    COUNTERS
};

void served_open(int thread_level);
void served_close(void);

/* Whether the job has set coll_zshard_empty_calls to 0. */
bool empty_calls_are_dropped(void);

/* Always 0 on stock Open MPI. */
uint64_t counter_read(enum counter counter);

/* Between begin and end, the calls and bytes must grow by just what the expected calls add.
 * Pairs nest and only the outermost checks, so one thread can enclose the posts of several. */
void served_begin(void);
void served_expect(const struct call *call);
void served_end(const char *what);

#endif
