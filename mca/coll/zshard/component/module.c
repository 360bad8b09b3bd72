/* Which communicators zshard serves, and its module on each. */
#include "component/component.h"

#include <stdio.h>

static void construct(zs_module_t *module)
{
    module->team = NULL;
    module->lower_module = NULL;
}

static void destruct(zs_module_t *module)
{
    if (module->team) {
        zs_team_close(module->team);
    }
    if (module->lower_module) {
        OBJ_RELEASE(module->lower_module);
    }
}

static OBJ_CLASS_INSTANCE(zs_module_t, mca_coll_base_module_t, construct, destruct);

/* A rank that failed here would fall back alone, and hang the rest. */
static void give_up(void)
{
    (void)fprintf(stderr, "zshard: rank %d has no memory left for a new communicator.\n",
                  zs_world_rank());
    zs_abort_job();
}

static int enable(mca_coll_base_module_t *base, ompi_communicator_t *comm)
{
    zs_module_t *module = (zs_module_t *)base;

    module->team =
        zs_team_create(zs_process_engine, comm, ompi_comm_rank(comm), ompi_comm_size(comm));
    if (!module->team) {
        give_up();
    }
    /* Without one, a module of higher priority has the call, or the communicator is never made. */
    module->lower_iallreduce = comm->c_coll->coll_iallreduce;
    module->lower_module = comm->c_coll->coll_iallreduce_module;
    if (module->lower_module) {
        OBJ_RETAIN(module->lower_module);
    }
    return OMPI_SUCCESS;
}

/* Every rank comes to the same answer: if one has a peer on another host, all do. */
static bool serves(ompi_communicator_t *comm)
{
    /* That key marks the communicators which han makes for itself. */
    return !OMPI_COMM_IS_INTER(comm) && !ompi_group_have_remote_peers(comm->c_local_group) &&
           !zs_comm_has_info(comm, "ompi_comm_coll_preference");
}

mca_coll_base_module_t *zs_module_query(ompi_communicator_t *comm, int *priority)
{
    if (!serves(comm)) {
        return NULL;
    }
    zs_module_t *module = OBJ_NEW(zs_module_t);
    if (!module) {
        give_up();
        return NULL;
    }
    module->super.coll_module_enable = enable;
    zs_collectives_install(&module->super);
    *priority = zs_parameters.priority;
    return &module->super;
}
