/* component/ is Open MPI's side. Whatever differs between its releases is named here, and only
 * here. */
#ifndef ZS_COMPONENT_VERSIONS_H
#define ZS_COMPONENT_VERSIONS_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/coll.h"

#if OMPI_MAJOR_VERSION != 4 || OMPI_MINOR_VERSION != 1
#error "zshard needs Open MPI 4.1"
#endif

#include "ompi/mca/rte/rte.h"
#include "ompi/runtime/mpiruntime.h"
#include "opal/mca/pmix/pmix.h"

#define ZS_COLL_INTERFACE MCA_COLL_BASE_VERSION_2_0_0

#define ZS_TO_THIS_HOST OPAL_PMIX_LOCAL
#define ZS_TO_ALL_HOSTS OPAL_PMIX_GLOBAL

/* Ends the job, even from inside MPI_Init, with no message of Open MPI's own. */
static inline void zs_abort_job(void)
{
    ompi_rte_abort(1, NULL);
}

static inline int zs_local_ranks(void)
{
    return (int)ompi_process_info.num_local_peers + 1;
}

static inline uint64_t zs_comm_id(ompi_communicator_t *comm)
{
    return ompi_comm_get_cid(comm);
}

/* Makes what was published after MPI_Init visible. Within it, Open MPI does that itself. */
static inline void zs_commit_published(void)
{
    if (ompi_mpi_state >= OMPI_MPI_STATE_INIT_COMPLETED) {
        opal_pmix.commit();
    }
}

static inline int zs_world_size(void)
{
    return (int)ompi_process_info.num_procs;
}

static inline int zs_world_rank(void)
{
    return (int)OMPI_PROC_MY_NAME->vpid;
}

static inline bool zs_comm_has_info(const ompi_communicator_t *comm, const char *key)
{
    int length = 0;
    int found = 0;

    if (comm->super.s_info) {
        opal_info_get_valuelen(comm->super.s_info, key, &length, &found);
    }
    return found;
}

/*
 * The error of an OMPI_REQUEST_COLL goes to the handler of MPI_COMM_WORLD. That of a point-to-point
 * request goes to its communicator's, and nothing else tells the two apart.
 */
#define ZS_FAILED_REQUEST_TYPE OMPI_REQUEST_PML

#endif
