/*
 * Wire-up, over Open MPI's point-to-point layer. Within a machine every rank writes to every
 * other. Across machines that would connect every pair, so there it is Bruck's allgather.
 */
#include "component/ompi/wireup.h"

#include <stdlib.h>

#include "ompi/mca/pml/pml.h"

/*
 * Open MPI's collectives use -7 and below. A lower module's iallgather would not do here: it takes
 * its tag from a counter that a pending MPI_Comm_idup advances, in another order on each rank.
 */
enum { FIRST_TAG = -3 };

typedef struct {
    ompi_communicator_t *comm;
    zs_exchange_t what;
    char *rotated; /* Bruck's: entry i is that of the rank i places on */
    int known;     /* of those entries, once the pending requests are complete */
    bool failed;
    int pending; /* requests: a receive and a send for each peer, in turn */
    ompi_request_t *requests[];
} exchange_t;

static bool swap(exchange_t *exchange, void *in, int source, const void *out, int destination,
                 size_t bytes)
{
    ompi_request_t **pair = &exchange->requests[exchange->pending];
    int tag = FIRST_TAG - exchange->what.step;

    exchange->pending += 2;
    return MCA_PML_CALL(irecv(in, bytes, MPI_BYTE, source, tag, exchange->comm, &pair[0])) ==
               OMPI_SUCCESS &&
           MCA_PML_CALL(isend(out, bytes, MPI_BYTE, destination, tag, MCA_PML_BASE_SEND_STANDARD,
                              exchange->comm, &pair[1])) == OMPI_SUCCESS;
}

static char *entry(const zs_exchange_t *what, int index)
{
    return (char *)what->all + (size_t)(index % what->count) * what->bytes;
}

static bool swap_with_all(exchange_t *exchange)
{
    const zs_exchange_t *what = &exchange->what;
    bool started = true;

    for (int i = what->own + 1; started && i < what->own + what->count; i++) {
        int peer = what->members[i % what->count];
        started = swap(exchange, entry(what, i), peer, entry(what, what->own), peer, what->bytes);
    }
    return started;
}

static bool double_known(exchange_t *exchange)
{
    const zs_exchange_t *what = &exchange->what;
    int distance = exchange->known;
    int entries = distance < what->count - distance ? distance : what->count - distance;

    exchange->known += entries;
    return swap(exchange, exchange->rotated + (size_t)distance * what->bytes,
                (what->own + distance) % what->count, exchange->rotated,
                (what->own - distance + what->count) % what->count, (size_t)entries * what->bytes);
}

void *zs_exchange_start(void *comm, const zs_exchange_t *what)
{
    size_t requests = 2 * (size_t)(what->members ? what->count : 1) * sizeof(void *);
    size_t rotated = what->members ? 0 : (size_t)what->count * what->bytes;
    exchange_t *exchange = calloc(1, sizeof *exchange + requests + rotated);

    if (!exchange) {
        zs_end_for_lack_of("a new communicator");
    }
    exchange->comm = comm;
    exchange->what = *what;
    exchange->known = what->members ? what->count : 1;
    if (!what->members) {
        exchange->rotated =
            memcpy((char *)exchange->requests + requests, entry(what, what->own), what->bytes);
    }
    /* After a failure, a receive may still be pending, so nothing is freed. */
    exchange->failed = zs_comm_failure(comm) != MPI_SUCCESS ||
                       !(what->members ? swap_with_all(exchange) : double_known(exchange));
    return exchange;
}

/* Open MPI fails a request on a revoked communicator only for those who wait in its own way. */
static void give_up(exchange_t *exchange)
{
    exchange->failed = true;
    while (exchange->pending > 0) {
        ompi_request_t **request = &exchange->requests[--exchange->pending];
        ompi_request_cancel(*request);
        ompi_request_free(request);
    }
}

zs_exchange_state_t zs_exchange_test(void *pending)
{
    exchange_t *exchange = pending;
    const zs_exchange_t *what = &exchange->what;

    if (!exchange->failed && zs_comm_failure(exchange->comm) != MPI_SUCCESS) {
        give_up(exchange);
    }
    while (!exchange->failed && exchange->pending > 0) {
        ompi_request_t **request = &exchange->requests[exchange->pending - 1];
        if (!REQUEST_COMPLETE(*request)) {
            return ZS_EXCHANGE_PENDING;
        }
        opal_atomic_rmb();
        exchange->failed = (*request)->req_status.MPI_ERROR != OMPI_SUCCESS;
        ompi_request_free(request);
        if (--exchange->pending == 0 && !exchange->failed && exchange->known < what->count) {
            exchange->failed = !double_known(exchange);
        }
    }
    if (exchange->failed) {
        return ZS_EXCHANGE_FAILED;
    }
    for (int i = 1; exchange->rotated && i < what->count; i++) {
        memcpy(entry(what, what->own + i), exchange->rotated + (size_t)i * what->bytes,
               what->bytes);
    }
    free(exchange);
    return ZS_EXCHANGE_DONE;
}

bool zs_exchange_awaits(void *pending, int index)
{
    const exchange_t *exchange = pending;
    int receive =
        2 * ((index - exchange->what.own - 1 + exchange->what.count) % exchange->what.count);

    /* A send too may need its receiver to be inside MPI. */
    for (int i = receive; !exchange->failed && i < receive + 2 && i < exchange->pending; i++) {
        if (!REQUEST_COMPLETE(exchange->requests[i])) {
            return true;
        }
    }
    return false;
}
