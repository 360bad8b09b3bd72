/* Wire-up's allgather, over Open MPI's point-to-point layer. It is Bruck's, in log2(ranks) steps.
 */
#include "component/ompi/wireup.h"

#include <stdlib.h>

#include "ompi/mca/pml/pml.h"

/*
 * Open MPI's collectives use -7 and below. A lower module's iallgather would not do here: it takes
 * its tag from a counter that a pending MPI_Comm_idup advances, in another order on each rank.
 */
enum { FIRST_TAG = -3 };

enum { SEND, RECEIVE, REQUESTS };

typedef struct {
    ompi_communicator_t *comm;
    zs_exchange_t what;
    int rank, ranks;
    int known; /* entries, once the pending requests are complete */
    bool failed;
    int pending; /* requests */
    ompi_request_t *requests[REQUESTS];
    int peers[REQUESTS];
    char rotated[]; /* entry i is that of the rank i places on */
} exchange_t;

static char *entry(const exchange_t *exchange, int places_on)
{
    size_t rank = (size_t)(exchange->rank + places_on) % (size_t)exchange->ranks;

    return (char *)exchange->what.all + rank * exchange->what.bytes;
}

static bool double_known(exchange_t *exchange)
{
    int distance = exchange->known;
    int entries = distance < exchange->ranks - distance ? distance : exchange->ranks - distance;
    size_t bytes = (size_t)entries * exchange->what.bytes;
    int tag = FIRST_TAG - exchange->what.step;

    exchange->known += entries;
    exchange->pending = REQUESTS;
    exchange->peers[RECEIVE] = (exchange->rank + distance) % exchange->ranks;
    exchange->peers[SEND] = (exchange->rank - distance + exchange->ranks) % exchange->ranks;
    return MCA_PML_CALL(irecv(exchange->rotated + (size_t)distance * exchange->what.bytes, bytes,
                              MPI_BYTE, exchange->peers[RECEIVE], tag, exchange->comm,
                              &exchange->requests[RECEIVE])) == OMPI_SUCCESS &&
           MCA_PML_CALL(isend(exchange->rotated, bytes, MPI_BYTE, exchange->peers[SEND], tag,
                              MCA_PML_BASE_SEND_STANDARD, exchange->comm,
                              &exchange->requests[SEND])) == OMPI_SUCCESS;
}

void *zs_exchange_start(void *comm, const zs_exchange_t *what)
{
    int ranks = ompi_comm_size(comm);
    exchange_t *exchange = malloc(sizeof *exchange + (size_t)ranks * what->bytes);

    if (!exchange) {
        zs_end_for_lack_of("a new communicator");
    }
    *exchange = (exchange_t){
        .comm = comm, .what = *what, .rank = ompi_comm_rank(comm), .ranks = ranks, .known = 1};
    memcpy(exchange->rotated, entry(exchange, 0), what->bytes);
    /* After a failure, a receive may still be pending, so nothing is freed. */
    exchange->failed = zs_comm_failure(comm) != MPI_SUCCESS || !double_known(exchange);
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
        if (--exchange->pending == 0 && !exchange->failed && exchange->known < exchange->ranks) {
            exchange->failed = !double_known(exchange);
        }
    }
    if (exchange->failed) {
        return ZS_EXCHANGE_FAILED;
    }
    for (int i = 1; i < exchange->ranks; i++) {
        memcpy(entry(exchange, i), exchange->rotated + (size_t)i * what->bytes, what->bytes);
    }
    free(exchange);
    return ZS_EXCHANGE_DONE;
}

/* A send too may need its receiver to be inside MPI. */
int zs_exchange_awaited(void *pending)
{
    const exchange_t *exchange = pending;

    for (int i = exchange->pending - 1; !exchange->failed && i >= 0; i--) {
        if (!REQUEST_COMPLETE(exchange->requests[i])) {
            return exchange->peers[i];
        }
    }
    return -1;
}
