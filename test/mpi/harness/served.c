#include "served.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { CALL_COUNTERS = SCAN_BYTES + 1 };

static const char *const names[COUNTERS] = {
    "allgather_calls",  "allgather_bytes", "reduce_scatter_calls", "reduce_scatter_bytes",
    "allreduce_calls",  "allreduce_bytes", "bcast_calls",          "bcast_bytes",
    "barrier_calls",    "barrier_bytes",   "alltoall_calls",       "alltoall_bytes",
    "gather_calls",     "gather_bytes",    "scatter_calls",        "scatter_bytes",
    "reduce_calls",     "reduce_bytes",    "scan_calls",           "scan_bytes",
    "repeated_gathers", "unwritten_bytes", "short_bcasts",         "buckets",
    "bucket_overflows", "bucket_memory",   "device_calls",         "staged_calls",
    "device_memory",    "swapped_calls",   "nccl_calls",           "allreduce_waiting",
    "allreduce_moving", "straggler_rank",  "straggler_percent",    "straggler_waiting",
    "replayed_calls",
};

static const enum counter calls_counter[KINDS] = {
    [ALLGATHER] = ALLGATHER_CALLS,
    [ALLGATHERV] = ALLGATHER_CALLS,
    [REDUCE_SCATTER_BLOCK] = REDUCE_SCATTER_CALLS,
    [REDUCE_SCATTER] = REDUCE_SCATTER_CALLS,
    [ALLREDUCE] = ALLREDUCE_CALLS,
    [BCAST] = BCAST_CALLS,
    [BARRIER] = BARRIER_CALLS,
    [ALLTOALL] = ALLTOALL_CALLS,
    [ALLTOALLV] = ALLTOALL_CALLS,
    [ALLTOALLW] = ALLTOALL_CALLS,
    [GATHER] = GATHER_CALLS,
    [GATHERV] = GATHER_CALLS,
    [SCATTER] = SCATTER_CALLS,
    [SCATTERV] = SCATTER_CALLS,
    [REDUCE] = REDUCE_CALLS,
    [SCAN] = SCAN_CALLS,
    [EXSCAN] = SCAN_CALLS,
};

static MPI_T_pvar_session session;
static MPI_T_pvar_handle handles[COUNTERS];

static atomic_int depth;
static _Atomic uint64_t least[CALL_COUNTERS], most[CALL_COUNTERS];

static int find_variable(const char *suffix)
{
    char name[64];
    int index;

    snprintf(name, sizeof(name), "coll_zshard_%s", suffix);
    for (int class = MPI_T_PVAR_CLASS_STATE; class <= MPI_T_PVAR_CLASS_GENERIC; class ++) {
        if (MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS) {
            return index;
        }
    }
    return -1;
}

void served_open(int thread_level)
{
    MPI_T_init_thread(thread_level, &thread_level);
    MPI_T_pvar_session_create(&session);
    for (int i = 0; i < COUNTERS; i++) {
        int index = find_variable(names[i]);
        int count;
        bool present = index >= 0 && MPI_T_pvar_handle_alloc(session, index, NULL, &handles[i],
                                                             &count) == MPI_SUCCESS;

        if (!CHECK_THAT(present != on_stock, "coll_zshard_%s", names[i])) {
            die(on_stock ? "zshard is active unasked" : "a performance variable is missing");
        }
    }
}

void served_close(void)
{
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
}

uint64_t counter_read(enum counter counter)
{
    unsigned long long value = 0;

    if (!on_stock && MPI_T_pvar_read(session, handles[counter], &value) != MPI_SUCCESS) {
        die("cannot read a performance variable");
    }
    return value;
}

void served_begin(void)
{
    if (depth++ == 0) {
        for (int i = 0; i < CALL_COUNTERS; i++) {
            least[i] = most[i] = counter_read(i);
        }
    }
}

/* MPI_Comm_idup makes this call from progress, so zshard leaves it to libnbc. */
static bool is_left_to_libnbc(const struct call *call)
{
    return call->kind == ALLREDUCE && call->form == NONBLOCKING && call->count == 1 &&
           call->type == MPI_INT && (call->op == MPI_MAX || call->op == MPI_MIN);
}

bool empty_calls_are_dropped(void)
{
    return setting_or("OMPI_MCA_coll_zshard_empty_calls", 1) == 0;
}

void served_expect(const struct call *call)
{
    enum counter calls = calls_counter[call->kind];
    uint64_t bytes = call_bytes(call);
    int ranks;

    if (on_stock || call->declined || is_left_to_libnbc(call)) {
        return;
    }
    /* A job may leave these to Open MPI, which drops them. */
    if (bytes == 0 && call->kind != BARRIER) {
        most[calls] += !empty_calls_are_dropped() || call->kind == ALLTOALLV ||
                       call->kind == ALLTOALLW || call->kind == GATHERV || call->kind == SCATTERV;
        return;
    }
    most[calls] += 1;
    most[calls + 1] += bytes;

    /* Which forms of these the bindings drop on one rank depends on the release. */
    MPI_Comm_size(call->comm, &ranks);
    if (ranks > 1 || (call->kind != BCAST && call->kind != BARRIER)) {
        least[calls] += 1;
        least[calls + 1] += bytes;
    }
}

void served_end(const char *what)
{
    if (--depth == 0) {
        for (int i = 0; i < CALL_COUNTERS; i++) {
            uint64_t value = counter_read(i);

            CHECK_THAT(least[i] <= value && value <= most[i],
                       "%s: coll_zshard_%s is %" PRIu64 ", not %" PRIu64, what, names[i], value,
                       (uint64_t)most[i]);
        }
    }
}
