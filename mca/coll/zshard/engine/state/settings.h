/* The engine's settings and counters. */
#ifndef ZS_ENGINE_STATE_SETTINGS_H
#define ZS_ENGINE_STATE_SETTINGS_H

#include "algorithms/patterns/network.h"
#include "algorithms/task.h"

/* A setting that the engine works out from the host. */
#define ZS_AUTO SIZE_MAX

typedef enum { ZS_SHORT_BCAST_PAD, ZS_SHORT_BCAST_KEEP, ZS_SHORT_BCAST_ERROR } zs_short_bcast_t;

typedef enum { ZS_NONFINITE_WARN, ZS_NONFINITE_ERROR, ZS_NONFINITE_IGNORE } zs_nonfinite_t;

/* What suits one machine better than another. Only `network` can change the order of a sum. */
typedef struct {
    size_t chunk_size, stream_threshold, eager_size; /* may be ZS_AUTO */
    size_t allreduce_switch; /* of this and the last, a team's ranks take the least */
    zs_network_t network;    /* and of these the slowest */
} zs_tuning_t;

/* docs/parameters.md explains those that users set. */
typedef struct {
    const zs_memory_t *host_memory;
    const zs_device_memory_t *device_memory; /* NULL if every buffer is the host's */
    size_t cuda_chunk, cuda_blocks;          /* may be ZS_AUTO */
    double cuda_idle;                        /* may be infinite */
    bool cuda_ipc, cuda_ucx, nccl, nccl_sums;
    zs_tuning_t tuning;  /* with which a team begins */
    size_t bucket_limit; /* may be ZS_AUTO */
    size_t staging_size;
    double bucket_idle;
    double warn_after, timeout; /* 0 is never */
    const char *trace;          /* a file, or NULL */
    const char *journals;       /* a folder, or NULL */
    uint64_t job;               /* alike on all its ranks */
    zs_short_bcast_t short_bcast;
    zs_nonfinite_t nonfinite;
    bool has_sessions;       /* so a process that shares no communicator may not be there */
    bool swaps;              /* see algorithms/swap.c */
    size_t single_copy_size; /* see algorithms/exchange.c; 0 is never */
    bool empty_calls;        /* calls of zero elements arrive on all ranks, and so must match */
    bool runtime_yields;     /* its progress gives up the core when idle */
    int world_rank, world_size;
    int local_ranks;   /* the job's processes on this host */
    size_t group_size; /* most ranks of a machine that share control blocks */
    bool threads;      /* whether several may call at once from the start: see lock.h */
} zs_settings_t;

typedef enum {
    ZS_COUNT_CALLS,                                           /* plus the collective */
    ZS_COUNT_BYTES = ZS_COUNT_CALLS + ZS_COUNTED_COLLECTIVES, /* plus the collective */
    /* Likewise. These are kept in nanoseconds, and told in microseconds. */
    ZS_COUNT_WAITING = ZS_COUNT_BYTES + ZS_COUNTED_COLLECTIVES,
    ZS_COUNT_MOVING = ZS_COUNT_WAITING + ZS_COUNTED_COLLECTIVES,
    ZS_COUNT_REPEATED_GATHERS = ZS_COUNT_MOVING + ZS_COUNTED_COLLECTIVES,
    ZS_COUNT_UNWRITTEN_BYTES,
    ZS_COUNT_SHORT_BCASTS,
    ZS_COUNT_BUCKETS,
    ZS_COUNT_BUCKET_OVERFLOWS,
    ZS_COUNT_FED_POSTS,
    ZS_COUNT_SWAPPED_CALLS,
    ZS_COUNT_REPLAYED_CALLS,
    ZS_COUNT_DEVICE_CALLS,
    ZS_COUNT_STAGED_CALLS,
    ZS_COUNT_NCCL_CALLS,
    ZS_COUNT_BUCKET_MEMORY, /* from here on they are levels, where the others only grow */
    ZS_COUNT_DEVICE_MEMORY,
    ZS_COUNT_STRAGGLER_RANK,
    ZS_COUNT_STRAGGLER_PERCENT,
    ZS_COUNT_STRAGGLER_WAITING,
    ZS_COUNTERS
} zs_counter_t;

#endif
