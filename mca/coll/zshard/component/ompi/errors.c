/* MPI's error class for a call that has failed. */
#include "component/args/arguments.h"

int zs_error_class(const zs_call_t *call, zs_status_t status)
{
    static const int classes[] = {[ZS_ERR_CALL] = MPI_ERR_OTHER,
                                  [ZS_ERR_COUNT] = MPI_ERR_COUNT,
                                  [ZS_ERR_ROOT] = MPI_ERR_ROOT,
                                  [ZS_ERR_TYPE] = MPI_ERR_TYPE,
                                  [ZS_ERR_OP] = MPI_ERR_OP,
                                  [ZS_ERR_TRUNCATE] = MPI_ERR_TRUNCATE,
                                  [ZS_ERR_BUFFER] = MPI_ERR_BUFFER,
                                  [ZS_ERR_REFILL] = MPI_ERR_BUFFER,
                                  [ZS_ERR_MEMORY] = MPI_ERR_NO_MEM,
                                  [ZS_ERR_DEVICE] = MPI_ERR_OTHER,
                                  [ZS_ERR_UNREACHABLE] = MPI_ERR_OTHER};
    int failure = zs_comm_failure(zs_team_comm(call->team));

    if (failure != MPI_SUCCESS) {
        return failure;
    }
    return status == ZS_ERR_UNREACHABLE && zs_team_has_lost_rank(call->team) ? zs_lost_rank_error()
                                                                             : classes[status];
}
