#include "component/ompi/runtime.h"

#include "component/ompi/request.h"
#include "component/ompi/wireup.h"
#include "engine/base/clock.h"

static void progress(void)
{
    opal_progress();
}

static uint64_t comm_id(void *comm)
{
    return zs_comm_id(comm);
}

static bool is_revoked(void *comm, int *dead_rank)
{
    if (zs_comm_failure(comm) == MPI_SUCCESS) {
        return false;
    }
    *dead_rank = ompi_comm_size(comm) - 1;
    while (*dead_rank >= 0 && !zs_has_failed(comm, *dead_rank)) {
        --*dead_rank;
    }
    return true;
}

static int world_rank(void *comm, int rank)
{
    return (int)ompi_group_get_proc_name(((ompi_communicator_t *)comm)->c_local_group, rank).vpid;
}

static double read_clock(bool precise)
{
    return precise ? zs_precise_now() : zs_now();
}

static const char *comm_name(void *comm)
{
    _Static_assert(MPI_MAX_OBJECT_NAME >= ZS_NAME_BYTES, "the engine copies whole names");
    return ((ompi_communicator_t *)comm)->c_name;
}

const zs_runtime_t zs_ompi_runtime = {.progress = progress,
                                      .exchange_start = zs_exchange_start,
                                      .exchange_test = zs_exchange_test,
                                      .exchange_awaited = zs_exchange_awaited,
                                      .comm_name = comm_name,
                                      .comm_id = comm_id,
                                      .world_rank = world_rank,
                                      .is_revoked = is_revoked,
                                      .publish_address = zs_directory_publish_address,
                                      .find_address = zs_directory_find_address,
                                      .find_process = zs_directory_find,
                                      .local_process = zs_directory_local,
                                      .complete = zs_request_complete,
                                      .is_pending = zs_request_is_pending,
                                      .print = zs_print,
                                      .clock = read_clock,
                                      .end_job = zs_abort_job};
