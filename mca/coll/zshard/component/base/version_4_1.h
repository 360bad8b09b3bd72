/* component/base/ serves all its rooms. This is versions.h for 4.1, and explains the names. */
#ifndef ZS_COMPONENT_BASE_VERSION_4_1_H
#define ZS_COMPONENT_BASE_VERSION_4_1_H

#include <dlfcn.h>

#include "ompi/mca/rte/rte.h"
#include "opal/mca/pmix/pmix.h"

ZS_MAY_BE_MISSING(ompi_group_get_proc_ptr_raw);
ZS_MAY_BE_MISSING(opal_pmix);
ZS_MAY_BE_MISSING(opal_value_t_class);
ZS_MAY_BE_MISSING(orte_process_info);

#define ZS_COLL_INTERFACE MCA_COLL_BASE_VERSION_2_0_0

#define ZS_HAS_SESSIONS false

/* Before MPI 4, persistent collectives are an extension. */
#define ZS_PERSISTENT_CALL(name) MPIX_##name##_init

#define ZS_TO_THIS_HOST OPAL_PMIX_LOCAL
#define ZS_TO_ALL_HOSTS OPAL_PMIX_GLOBAL

/* Keeps a convertor from asking CUDA about an address that is none. */
#define ZS_CONVERTOR_ON_HOST CONVERTOR_SKIP_CUDA_INIT

/*
 * The error of an OMPI_REQUEST_COLL goes to the handler of MPI_COMM_WORLD. That of a point-to-point
 * request goes to its communicator's, and nothing else tells the two apart.
 */
#define ZS_FAILED_REQUEST_TYPE OMPI_REQUEST_PML

/* Alike on all ranks. */
static inline uint64_t zs_comm_id(ompi_communicator_t *comm)
{
    return ompi_comm_get_cid(comm);
}

/* Makes what was published after MPI_Init visible. Within it, Open MPI does that itself. */
static inline void zs_commit_published(void)
{
    opal_pmix.commit();
}

/* A barrier of the job, after which every process can read what all have published. */
static inline bool zs_collect_published(void)
{
    return opal_pmix.commit() == OPAL_SUCCESS && opal_pmix.fence(NULL, true) == OPAL_SUCCESS;
}

/* Whether the program may later ask for more threads than it has so far. */
static inline bool zs_starts_by_session(void)
{
    return false;
}

/* For the hook below: whether other processes may still be in their calls. */
static inline bool zs_ends_without_barrier(void)
{
    return false;
}

/* The hook runs when the communicators are gone, and Open MPI's runtime is still there. */
static inline void zs_call_before_closing(int (*hook)(void))
{
    (void)hook;
}

/* Open MPI's own way to device memory. Only a build with CUDA has these functions. */
typedef struct {
    bool (*check)(char *first, char *second);
    void *(*copy)(void *to, const void *from, size_t bytes);
} zs_accelerator_t;

/* Its name, or NULL if there is none. */
static inline const char *zs_accelerator_find(zs_accelerator_t *accelerator)
{
    accelerator->check = dlsym(RTLD_DEFAULT, "opal_cuda_check_bufs");
    accelerator->copy = dlsym(RTLD_DEFAULT, "opal_cuda_memcpy_sync");
    return accelerator->check && accelerator->copy ? "cuda" : NULL;
}

static inline bool zs_accelerator_has(const zs_accelerator_t *accelerator, void *address)
{
    return accelerator->check(address, address);
}

/* Done when it returns. */
static inline bool zs_accelerator_copy(const zs_accelerator_t *accelerator, void *to,
                                       const void *from, size_t bytes)
{
    return accelerator->copy(to, from, bytes) != NULL;
}

#endif
