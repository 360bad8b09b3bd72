/* component/ompi/ is what Open MPI calls. This is zshard's module on a communicator. */
#ifndef ZS_COMPONENT_OMPI_MODULE_H
#define ZS_COMPONENT_OMPI_MODULE_H

#include "component/base/process.h"

typedef struct {
    mca_coll_base_module_t super;
    zs_team_t *team;
    /* The next modules', for the calls that Open MPI posts from progress: see collectives.c. */
    mca_coll_base_module_iallreduce_fn_t lower_iallreduce;
    mca_coll_base_module_allreduce_init_fn_t lower_allreduce_init; /* of the same, or NULL */
    mca_coll_base_module_ibcast_fn_t lower_ibcast;
    mca_coll_base_module_ireduce_fn_t lower_ireduce;
    mca_coll_base_module_t *iallreduce_module, *ibcast_module, *ireduce_module;
    bool within_intercomm; /* the communicator is one's hidden local group */
    uint8_t type_tag;
    uint64_t serial; /* never used again, and new with each tag: see recent.h */
} zs_module_t;

mca_coll_base_module_t *zs_module_query(ompi_communicator_t *comm, int *priority);

void zs_module_set_type_tag(zs_module_t *module, uint8_t tag);

/* NULL if zshard has declined the communicator. */
zs_module_t *zs_module_of(const ompi_communicator_t *comm);
/* Whether a module of higher priority has taken the collectives for itself. */
bool zs_module_is_outranked(const zs_module_t *module, const ompi_communicator_t *comm);

/* Fills in the module's entry points. */
void zs_collectives_install(mca_coll_base_module_t *module);

#endif
