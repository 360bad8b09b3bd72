/* Which communicators zshard serves, and its module on each. */
#include "component/component.h"

#include <stdio.h>

#include "ompi/mca/coll/base/coll_base_util.h"

static void construct(zs_module_t *module)
{
    module->team = NULL;
    module->iallreduce_module = module->ibcast_module = NULL;
    module->within_intercomm = false;
}

static void destruct(zs_module_t *module)
{
    if (module->team) {
        zs_team_close(module->team);
    }
    if (module->iallreduce_module) {
        OBJ_RELEASE(module->iallreduce_module);
    }
    if (module->ibcast_module) {
        OBJ_RELEASE(module->ibcast_module);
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

static mca_coll_base_module_t *retain(mca_coll_base_module_t *module)
{
    if (module) {
        OBJ_RETAIN(module);
    }
    return module;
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
    module->iallreduce_module = retain(comm->c_coll->coll_iallreduce_module);
    module->lower_ibcast = comm->c_coll->coll_ibcast;
    module->ibcast_module = retain(comm->c_coll->coll_ibcast_module);
    return OMPI_SUCCESS;
}

/* An intercommunicator is selected after its local group, and before anything is posted there. */
static void mark_local_group(const ompi_communicator_t *local)
{
    mca_coll_base_avail_coll_t *selected;

    if (!local || !local->c_coll || !local->c_coll->module_list) {
        return;
    }
    OPAL_LIST_FOREACH (selected, local->c_coll->module_list, mca_coll_base_avail_coll_t) {
        if (selected->ac_module->super.obj_class == OBJ_CLASS(zs_module_t)) {
            ((zs_module_t *)selected->ac_module)->within_intercomm = true;
        }
    }
}

/* Another job may run without zshard, and its ranks' locality is not known alike on all ranks. */
static bool is_one_job(ompi_group_t *group)
{
    for (int rank = 0; rank < ompi_group_size(group); rank++) {
        if (ompi_group_get_proc_name(group, rank).jobid != OMPI_PROC_MY_NAME->jobid) {
            return false;
        }
    }
    return true;
}

/* Every rank comes to the same answer: if one has a peer on another host, all do. */
static bool serves(ompi_communicator_t *comm)
{
    /* That key marks the communicators which han makes for itself. */
    return is_one_job(comm->c_local_group) && !ompi_group_have_remote_peers(comm->c_local_group) &&
           !zs_comm_has_info(comm, "ompi_comm_coll_preference");
}

mca_coll_base_module_t *zs_module_query(ompi_communicator_t *comm, int *priority)
{
    if (OMPI_COMM_IS_INTER(comm)) {
        mark_local_group(comm->c_local_comm);
        return NULL;
    }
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
