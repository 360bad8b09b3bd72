/* What the engine needs of Open MPI. */
#include "component/component.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ompi/mca/pml/pml.h"

#include "component/request.h"

/*
 * Open MPI's collectives use -7 and below. A lower module's iallgather would not do here: it takes
 * its tag from a counter that a pending MPI_Comm_idup advances, in another order on each rank.
 */
enum { FIRST_EXCHANGE_TAG = -5 };

typedef struct {
    int rank, ranks;
    int count; /* not yet complete: a receive and a send for each rank after this one, in turn */
    bool failed;
    ompi_request_t *requests[];
} exchange_t;

static void progress(void)
{
    opal_progress();
}

static void *exchange_start(void *communicator, int step, void *all, size_t bytes)
{
    ompi_communicator_t *comm = communicator;
    int rank = ompi_comm_rank(comm);
    int ranks = ompi_comm_size(comm);
    int tag = FIRST_EXCHANGE_TAG - step;
    exchange_t *exchange = calloc(1, sizeof *exchange + 2 * (size_t)ranks * sizeof(void *));

    for (int peer = zs_next_rank(rank, ranks); exchange && peer != rank;
         peer = zs_next_rank(peer, ranks)) {
        ompi_request_t **pair = &exchange->requests[exchange->count];
        if (MCA_PML_CALL(irecv((char *)all + (size_t)peer * bytes, bytes, MPI_BYTE, peer, tag, comm,
                               &pair[0])) != OMPI_SUCCESS ||
            MCA_PML_CALL(isend((char *)all + (size_t)rank * bytes, bytes, MPI_BYTE, peer, tag,
                               MCA_PML_BASE_SEND_STANDARD, comm, &pair[1])) != OMPI_SUCCESS) {
            free(exchange);
            return NULL;
        }
        exchange->count += 2;
    }
    if (exchange) {
        exchange->rank = rank;
        exchange->ranks = ranks;
    }
    return exchange;
}

static zs_exchange_state_t exchange_test(void *pending)
{
    exchange_t *exchange = pending;

    for (; exchange->count > 0; exchange->count--) {
        ompi_request_t **request = &exchange->requests[exchange->count - 1];
        if (!REQUEST_COMPLETE(*request)) {
            return ZS_EXCHANGE_PENDING;
        }
        opal_atomic_rmb();
        exchange->failed |= (*request)->req_status.MPI_ERROR != OMPI_SUCCESS;
        ompi_request_free(request);
    }
    bool failed = exchange->failed;
    free(exchange);
    return failed ? ZS_EXCHANGE_FAILED : ZS_EXCHANGE_DONE;
}

static bool exchange_awaits(void *pending, int rank)
{
    const exchange_t *exchange = pending;
    int receive = 2 * ((rank - exchange->rank - 1 + exchange->ranks) % exchange->ranks);

    /* A send too may need its receiver to be inside MPI. */
    for (int i = receive; i < receive + 2 && i < exchange->count; i++) {
        if (!REQUEST_COMPLETE(exchange->requests[i])) {
            return true;
        }
    }
    return false;
}

static int world_rank(void *comm, int rank)
{
    return (int)ompi_group_get_proc_name(((ompi_communicator_t *)comm)->c_local_group, rank).vpid;
}

static double read_clock(bool precise)
{
    struct timespec now;

    clock_gettime(precise ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static const char *comm_name(void *comm)
{
    _Static_assert(MPI_MAX_OBJECT_NAME >= ZS_NAME_BYTES, "the engine copies whole names");
    return ((ompi_communicator_t *)comm)->c_name;
}

static void print(const char *text)
{
    (void)fputs(text, stderr);
}

const zs_runtime_t zs_ompi_runtime = {.progress = progress,
                                      .exchange_start = exchange_start,
                                      .exchange_test = exchange_test,
                                      .exchange_awaits = exchange_awaits,
                                      .comm_name = comm_name,
                                      .world_rank = world_rank,
                                      .find_process = zs_directory_find,
                                      .local_process = zs_directory_local,
                                      .complete = zs_request_complete,
                                      .is_pending = zs_request_is_pending,
                                      .print = print,
                                      .clock = read_clock,
                                      .end_job = zs_abort_job};
