/* component/ is Open MPI's side. This is versions.h for 5.0; 4.1's says what each name is for. */
#ifndef ZS_COMPONENT_VERSION_5_0_H
#define ZS_COMPONENT_VERSION_5_0_H

#include "ompi/instance/instance.h"
#include "ompi/runtime/ompi_rte.h"
#include "ompi/runtime/params.h"
#include "opal/mca/pmix/pmix-internal.h"

ZS_MAY_BE_MISSING(PMIx_Commit);
ZS_MAY_BE_MISSING(PMIx_Get);
ZS_MAY_BE_MISSING(PMIx_Put);
ZS_MAY_BE_MISSING(PMIx_Value_free);
ZS_MAY_BE_MISSING(ompi_ftmpi_enabled);
ZS_MAY_BE_MISSING(opal_finalize_append_cleanup);
ZS_MAY_BE_MISSING(opal_pmix_convert_jobid);

#define ZS_COLL_INTERFACE MCA_COLL_BASE_VERSION_2_4_0

#define ZS_PERSISTENT_CALL(name) MPI_##name##_init

#define ZS_TO_THIS_HOST PMIX_LOCAL
#define ZS_TO_ALL_HOSTS PMIX_GLOBAL

#define ZS_CONVERTOR_ON_HOST CONVERTOR_SKIP_ACCELERATOR_INIT

#define ZS_HAS_SESSIONS true

#define ZS_FAILED_REQUEST_TYPE OMPI_REQUEST_COLL

/* Under Sessions the plain id is local to the process, but the extended one is not. */
static inline uint64_t zs_comm_id(ompi_communicator_t *comm)
{
    ompi_comm_extended_cid_t id = ompi_comm_get_extended_cid(comm);

    return id.cid_base * UINT64_C(0x9e3779b97f4a7c15) + id.cid_sub.u64;
}

/* No state tells whether a session has got past Open MPI's own commit, and another is harmless. */
static inline void zs_commit_published(void)
{
    PMIx_Commit();
}

static inline bool zs_starts_by_session(void)
{
    return ompi_mpi_state != OMPI_MPI_STATE_INIT_STARTED;
}

static inline bool zs_ends_without_barrier(void)
{
    bool may_have_lost_some = ompi_async_mpi_finalize;

#if OPAL_ENABLE_FT_MPI
    may_have_lost_some |= ompi_ftmpi_enabled;
#endif
    return !may_have_lost_some && (ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_STARTED ||
                                   ompi_mpi_state == OMPI_MPI_STATE_FINALIZE_COMPLETED);
}

static inline void zs_call_before_closing(int (*hook)(void))
{
    ompi_mpi_instance_append_finalize(hook);
}

#endif
