/* component/base/ serves all its rooms. This hides how Open MPI's series differ. */
#ifndef ZS_COMPONENT_BASE_VERSIONS_H
#define ZS_COMPONENT_BASE_VERSIONS_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/runtime/mpiruntime.h"

/*
 * A plugin built for one series must still load in another, or Open MPI would complain in every
 * job, and ours could not say what is wrong. So each series makes weak the symbols that only it
 * has.
 */
#define ZS_MAY_BE_MISSING(symbol) __asm__(".weak " #symbol)

#if OMPI_MAJOR_VERSION == 4 && OMPI_MINOR_VERSION == 1
#include "component/base/version_4_1.h"
#elif OMPI_MAJOR_VERSION == 5 && OMPI_MINOR_VERSION == 0
#include "component/base/version_5_0.h"
#else
#error "zshard needs Open MPI 4.1 or 5.0"
#endif

/* Ends the job, even from inside MPI_Init, with no message of Open MPI's own. */
static inline void zs_abort_job(void)
{
    ompi_rte_abort(1, NULL);
}

static inline int zs_local_ranks(void)
{
    return (int)ompi_process_info.num_local_peers + 1;
}

static inline int zs_world_size(void)
{
    return (int)ompi_process_info.num_procs;
}

static inline int zs_world_rank(void)
{
    return (int)OMPI_PROC_MY_NAME->vpid;
}

/* Where Open MPI keeps its value. NULL if no component that is loaded has the parameter. */
static inline const void *zs_find_parameter(const char *name)
{
    const void *value = NULL;
    int index;

    return mca_base_var_find_by_name(name, &index) == OPAL_SUCCESS &&
                   mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS
               ? value
               : NULL;
}

/* NULL if it has no value. */
static inline const char *zs_string_parameter(const char *name)
{
    const char *const *value = zs_find_parameter(name);

    return value ? *value : NULL;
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

#endif
