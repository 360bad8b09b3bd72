/*
 * engine/ runs a call's life: sequence, agreement, buckets and progress. This is its face to the
 * component: one engine a process, and one team a communicator. Calls are in call.h.
 */
#ifndef ZS_ENGINE_ENGINE_H
#define ZS_ENGINE_ENGINE_H

#include "algorithms/task.h"
#include "ucx_tl/ucx_tl.h"

/* A setting that the engine works out from the host. */
#define ZS_AUTO SIZE_MAX

typedef struct zs_engine zs_engine_t;
typedef struct zs_team zs_team_t;
typedef struct zs_call zs_call_t;

typedef enum { ZS_SHORT_BCAST_PAD, ZS_SHORT_BCAST_KEEP, ZS_SHORT_BCAST_ERROR } zs_short_bcast_t;

/* docs/parameters.md explains those that users set. */
typedef struct {
    const zs_memory_t *host_memory;
    size_t bucket_limit, chunk_size, stream_threshold; /* may be ZS_AUTO */
    size_t allreduce_switch, staging_size;
    double bucket_idle;
    zs_short_bcast_t short_bcast;
    int local_ranks; /* the job's processes on this host */
    bool threads;    /* whether several threads may call at once */
} zs_settings_t;

typedef enum { ZS_EXCHANGE_PENDING, ZS_EXCHANGE_DONE, ZS_EXCHANGE_FAILED } zs_exchange_state_t;

/* All that the engine needs of Open MPI. It calls `progress` and `complete` under no lock. */
typedef struct {
    void (*progress)(void);
    /*
     * First contact: starts an allgather of `bytes` a rank, in place in `all`. A communicator has
     * at most two, `step` 0 and then 1. NULL on failure. The last test frees the exchange.
     */
    void *(*exchange_start)(void *comm, int step, void *all, size_t bytes);
    zs_exchange_state_t (*exchange_test)(void *exchange);
    const char *(*comm_name)(void *comm);
    /* Tells the program that a posted call is done. */
    void (*complete)(zs_call_t *call);
    /* Whether the program has yet to see that, by a wait or a test. */
    bool (*is_pending)(const zs_call_t *call);
    /* One message, of whole lines. */
    void (*print)(const char *text);
} zs_runtime_t;

typedef enum {
    ZS_COUNT_CALLS,                                        /* plus the collective */
    ZS_COUNT_BYTES = ZS_COUNT_CALLS + ZS_COLLECTIVE_COUNT, /* plus the collective */
    ZS_COUNT_REPEATED_GATHERS = ZS_COUNT_BYTES + ZS_COLLECTIVE_COUNT,
    ZS_COUNT_UNWRITTEN_BYTES,
    ZS_COUNT_SHORT_BCASTS,
    ZS_COUNT_BUCKETS,
    ZS_COUNT_BUCKET_OVERFLOWS,
    ZS_COUNT_BUCKET_MEMORY, /* a level, where the others only grow */
    ZS_COUNTERS
} zs_counter_t;

/* The transport stays the caller's, and must outlive the engine. NULL without memory. */
zs_engine_t *zs_engine_create(const zs_settings_t *settings, const zs_runtime_t *runtime,
                              zs_tl_t *tl);
/* Also ends the teams that were never closed. */
void zs_engine_destroy(zs_engine_t *engine);
/* Advances every posted call. Returns non-zero if something happened. */
int zs_engine_progress(zs_engine_t *engine);
uint64_t zs_engine_counter(const zs_engine_t *engine, zs_counter_t counter);
/* Prints the counters. */
void zs_engine_report(const zs_engine_t *engine);

/* Local and cheap: the ranks make contact in their first call. NULL without memory. */
zs_team_t *zs_team_create(zs_engine_t *engine, void *comm, int rank, int ranks);
/* Local too. The team has no unfinished call, and never uses `comm` again. */
void zs_team_close(zs_team_t *team);

const char *zs_collective_name(zs_collective_t collective);

#endif
