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

enum { ZS_NAME_BYTES = 64 };

typedef struct zs_engine zs_engine_t;
typedef struct zs_team zs_team_t;
typedef struct zs_call zs_call_t;

typedef enum { ZS_SHORT_BCAST_PAD, ZS_SHORT_BCAST_KEEP, ZS_SHORT_BCAST_ERROR } zs_short_bcast_t;

/* What suits one machine better than another. None of it changes a result. */
typedef struct {
    size_t chunk_size, stream_threshold, eager_size; /* may be ZS_AUTO */
    size_t allreduce_switch; /* of this and the last, a team's ranks take the least */
} zs_tuning_t;

/* docs/parameters.md explains those that users set. */
typedef struct {
    const zs_memory_t *host_memory;
    const zs_device_memory_t *device_memory; /* NULL if every buffer is the host's */
    size_t cuda_chunk;
    double cuda_idle; /* may be infinite */
    bool cuda_ipc, cuda_ucx;
    zs_tuning_t tuning;  /* with which a team begins */
    size_t bucket_limit; /* may be ZS_AUTO */
    size_t staging_size;
    double bucket_idle;
    double warn_after, timeout; /* 0 is never */
    const char *trace;          /* a file, or NULL */
    zs_short_bcast_t short_bcast;
    bool swaps;          /* see algorithms/swap.c */
    bool empty_calls;    /* calls of zero elements arrive on all ranks, and so must match */
    bool runtime_yields; /* its progress gives up the core when idle */
    int world_rank, world_size;
    int local_ranks; /* the job's processes on this host */
    bool threads;    /* whether several may call at once from the start: see lock.h */
} zs_settings_t;

/* What a process tells the others of its host when the job starts. */
typedef struct {
    zs_tl_address_t address;
    uint32_t journal; /* its segment, or 0 */
} zs_presence_t;

typedef struct {
    int world_rank;
    long pid;
    char host[ZS_NAME_BYTES];
    zs_presence_t presence; /* all zeroes if it is not known here */
} zs_process_t;

/* An allgather of `bytes` an entry, in place in `all`. */
typedef struct {
    int step; /* 0 to 3, rising; a communicator has at most one of each */
    const int
        *members; /* the entries' ranks, all of this machine; NULL for all of the communicator */
    int count, own;
    void *all;
    size_t bytes;
} zs_exchange_t;

typedef enum { ZS_EXCHANGE_PENDING, ZS_EXCHANGE_DONE, ZS_EXCHANGE_FAILED } zs_exchange_state_t;

/* All that the engine needs of Open MPI. It calls `progress` and `complete` under no lock. */
typedef struct {
    void (*progress)(void);
    /* First contact. NULL on failure. The test that finds it done frees the exchange. */
    void *(*exchange_start)(void *comm, const zs_exchange_t *what);
    zs_exchange_state_t (*exchange_test)(void *exchange);
    /* Whether a pending exchange with `members` waits for one of them. */
    bool (*exchange_awaits)(void *exchange, int index);
    /* Where the communicator keeps its name: ZS_NAME_BYTES that last as long as it does. */
    const char *(*comm_name)(void *comm);
    /* Alike on its ranks. Communicators that share no rank, or do not live at once, may share it.
     */
    uint64_t (*comm_id)(void *comm);
    int (*world_rank)(void *comm, int rank);
    /* Whether the rank is on this machine. */
    bool (*is_local)(void *comm, int rank);
    /*
     * NULL without fault tolerance: see revocation.h. If so, it sets `dead_rank`, to -1 if there is
     * none. It may be called under a lock.
     */
    bool (*is_revoked)(void *comm, int *dead_rank);
    /* This process's network address is there for any that has since heard from it. */
    void (*publish_address)(const void *address, size_t bytes);
    /* From malloc, or NULL. */
    void *(*find_address)(int world_rank);
    /* These two ask no other process, which may be asleep. */
    void (*find_process)(int world_rank, zs_process_t *process);
    /* The host's processes in the order of their ranks; false past the last. */
    bool (*local_process)(int index, zs_process_t *process);
    /* Tells the program that a posted call is done. */
    void (*complete)(zs_call_t *call);
    /* Whether the program has yet to see that, by a wait or a test. */
    bool (*is_pending)(const zs_call_t *call);
    /* One message, of whole lines. */
    void (*print)(const char *text);
    /* Seconds, monotonic and alike on a host. Unless `precise`, it may lag by milliseconds. */
    double (*clock)(bool precise);
    void (*end_job)(void);
} zs_runtime_t;

typedef enum {
    ZS_COUNT_CALLS,                                        /* plus the collective */
    ZS_COUNT_BYTES = ZS_COUNT_CALLS + ZS_COLLECTIVE_COUNT, /* plus the collective */
    ZS_COUNT_REPEATED_GATHERS = ZS_COUNT_BYTES + ZS_COLLECTIVE_COUNT,
    ZS_COUNT_UNWRITTEN_BYTES,
    ZS_COUNT_SHORT_BCASTS,
    ZS_COUNT_BUCKETS,
    ZS_COUNT_BUCKET_OVERFLOWS,
    ZS_COUNT_FED_POSTS,
    ZS_COUNT_SWAPPED_CALLS,
    ZS_COUNT_DEVICE_CALLS,
    ZS_COUNT_STAGED_CALLS,
    ZS_COUNT_BUCKET_MEMORY, /* these two are levels, where the others only grow */
    ZS_COUNT_DEVICE_MEMORY,
    ZS_COUNTERS
} zs_counter_t;

typedef struct {
    bool (*is_over)(void *subject);
    void *subject;
    double seconds; /* may be 0 or infinite */
    bool is_call;   /* it is for a collective, whose movement the engine can see */
} zs_wait_t;

/* The transport stays the caller's, and must outlive the engine. NULL without memory. */
zs_engine_t *zs_engine_create(const zs_settings_t *settings, const zs_runtime_t *runtime,
                              zs_tl_t *tl);
/* Before any call. Turns the setting `empty_calls` off. */
void zs_engine_drop_empty_calls(zs_engine_t *engine);
/* For a job of many machines, as it starts. Otherwise a team does this if it finds that it must. */
bool zs_engine_open_network(zs_engine_t *engine, zs_tl_error_t *error);
/* For a process that ends without a barrier of the job, and makes no more calls. */
void zs_engine_linger(zs_engine_t *engine);
/* Also ends the teams that were never closed. */
void zs_engine_destroy(zs_engine_t *engine);
/* Advances every posted call. Returns non-zero if something happened. */
int zs_engine_progress(zs_engine_t *engine);
/* Runs the runtime's progress until the wait is over or its time is up, asleep while idle. */
void zs_engine_await(zs_engine_t *engine, const zs_wait_t *wait);
/* Before any call. Returns 0 or an errno. See progress_thread.h. */
int zs_engine_start_thread(zs_engine_t *engine, bool runtime_is_thread_safe);
/* Joins it, if there is one. Calls go on without it. */
void zs_engine_stop_thread(zs_engine_t *engine);
uint64_t zs_engine_counter(const zs_engine_t *engine, zs_counter_t counter);
const zs_presence_t *zs_engine_presence(const zs_engine_t *engine);
/* If there is a trace to write: maps the host's journals now, while their processes are alive. */
void zs_engine_prepare_trace(zs_engine_t *engine);
/* Prints the counters. */
void zs_engine_report(const zs_engine_t *engine);

/* Local and cheap: the ranks make contact in their first call. NULL without memory. */
zs_team_t *zs_team_create(zs_engine_t *engine, void *comm, int rank, int ranks);
void *zs_team_comm(const zs_team_t *team);
/* Before its first call. */
void zs_team_tune(zs_team_t *team, const zs_tuning_t *tuning);
/* Whether ZS_ERR_UNREACHABLE means that, and not that the ranks never met. */
bool zs_team_has_lost_rank(const zs_team_t *team);
/* Local too. The team has no unfinished call, and never uses `comm` again. */
void zs_team_close(zs_team_t *team);

const char *zs_collective_name(zs_collective_t collective);

#endif
