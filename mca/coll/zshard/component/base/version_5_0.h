/* component/base/ serves all its rooms. This is versions.h for 5.0; 4.1's explains the names. */
#ifndef ZS_COMPONENT_BASE_VERSION_5_0_H
#define ZS_COMPONENT_BASE_VERSION_5_0_H

#include "ompi/instance/instance.h"
#include "ompi/runtime/ompi_rte.h"
#include "ompi/runtime/params.h"
#include "opal/mca/accelerator/base/base.h"
#include "opal/mca/pmix/pmix-internal.h"

ZS_MAY_BE_MISSING(PMIx_Commit);
ZS_MAY_BE_MISSING(PMIx_Fence);
ZS_MAY_BE_MISSING(PMIx_Get);
ZS_MAY_BE_MISSING(PMIx_Put);
ZS_MAY_BE_MISSING(PMIx_Value_free);
ZS_MAY_BE_MISSING(ompi_ftmpi_enabled);
ZS_MAY_BE_MISSING(opal_accelerator);
ZS_MAY_BE_MISSING(opal_accelerator_base_selected_component);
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

static inline bool zs_collect_published(void)
{
    const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                 .value = {.type = PMIX_BOOL, .data.flag = true}};

    return PMIx_Commit() == PMIX_SUCCESS && PMIx_Fence(NULL, 0, &collect, 1) == PMIX_SUCCESS;
}

static inline bool zs_starts_by_session(void)
{
    return ompi_mpi_state != OMPI_MPI_STATE_INIT_STARTED;
}

static inline bool zs_ends_without_barrier(void)
{
    return !ompi_async_mpi_finalize && (ompi_mpi_state < OMPI_MPI_STATE_FINALIZE_STARTED ||
                                        ompi_mpi_state == OMPI_MPI_STATE_FINALIZE_COMPLETED);
}

static inline void zs_call_before_closing(int (*hook)(void))
{
    ompi_mpi_instance_append_finalize(hook);
}

typedef opal_accelerator_base_module_t zs_accelerator_t;

static inline const char *zs_accelerator_find(zs_accelerator_t *accelerator)
{
    const char *name = opal_accelerator_base_selected_component.base_version.mca_component_name;

    *accelerator = opal_accelerator;
    return strcmp(name, "null") == 0 ? NULL : name;
}

static inline bool zs_accelerator_has(const zs_accelerator_t *accelerator, void *address)
{
    uint64_t flags;
    int device;

    return accelerator->check_addr(address, &device, &flags) > 0;
}

static inline bool zs_accelerator_copy(const zs_accelerator_t *accelerator, void *to,
                                       const void *from, size_t bytes)
{
    return accelerator->mem_copy(MCA_ACCELERATOR_NO_DEVICE_ID, MCA_ACCELERATOR_NO_DEVICE_ID, to,
                                 from, bytes, MCA_ACCELERATOR_TRANSFER_UNSPEC) == OPAL_SUCCESS;
}

#endif
