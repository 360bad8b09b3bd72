/* Which communicators zshard serves, and its module on each. */
#include "component/ompi/module.h"

#include "ompi/mca/coll/base/coll_base_util.h"

#include "component/ompi/parameters.h"
#include "component/ompi/wireup.h"

void zs_module_set_type_tag(zs_module_t *module, uint8_t tag)
{
    static _Atomic uint64_t serials;

    module->type_tag = tag;
    module->serial = ++serials;
}

static void construct(zs_module_t *module)
{
    module->team = NULL;
    module->iallreduce_module = module->ibcast_module = module->ireduce_module = NULL;
    module->within_intercomm = false;
    zs_module_set_type_tag(module, 0);
}

static void destruct(zs_module_t *module)
{
    zs_follow_thread_level();
    /* The thread must be out of Open MPI before that is taken apart. With Sessions, linger() in
     * component.c sees to it. */
    if (!ZS_HAS_SESSIONS && zs_process_engine &&
        ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT) {
        zs_engine_stop_thread(zs_process_engine);
    }
    if (module->team) {
        zs_team_close(module->team);
    }
    if (module->iallreduce_module) {
        OBJ_RELEASE(module->iallreduce_module);
    }
    if (module->ibcast_module) {
        OBJ_RELEASE(module->ibcast_module);
    }
    if (module->ireduce_module) {
        OBJ_RELEASE(module->ireduce_module);
    }
}

static OBJ_CLASS_INSTANCE(zs_module_t, mca_coll_base_module_t, construct, destruct);

/* A rank that failed here would fall back alone, and hang the rest. */
static _Noreturn void give_up(void)
{
    zs_end_for_lack_of("a new communicator");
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
    zs_tuning_t tuning;

    module->team =
        zs_team_create(zs_process_engine, comm, ompi_comm_rank(comm), ompi_comm_size(comm));
    if (!module->team) {
        give_up();
    }
    if (zs_parameters_read_tuning(&tuning)) {
        zs_team_tune(module->team, &tuning);
    }
    /* Without one, a module of higher priority has the call, or the communicator is never made. */
    module->lower_iallreduce = comm->c_coll->coll_iallreduce;
    module->iallreduce_module = retain(comm->c_coll->coll_iallreduce_module);
    module->lower_allreduce_init =
        comm->c_coll->coll_allreduce_init_module == module->iallreduce_module
            ? comm->c_coll->coll_allreduce_init
            : NULL;
    module->lower_ibcast = comm->c_coll->coll_ibcast;
    module->ibcast_module = retain(comm->c_coll->coll_ibcast_module);
    module->lower_ireduce = comm->c_coll->coll_ireduce;
    module->ireduce_module = retain(comm->c_coll->coll_ireduce_module);
    return OMPI_SUCCESS;
}

zs_module_t *zs_module_of(const ompi_communicator_t *comm)
{
    mca_coll_base_avail_coll_t *selected;

    if (!comm || !comm->c_coll || !comm->c_coll->module_list) {
        return NULL;
    }
    OPAL_LIST_FOREACH (selected, comm->c_coll->module_list, mca_coll_base_avail_coll_t) {
        if (selected->ac_module->super.obj_class == OBJ_CLASS(zs_module_t)) {
            return (zs_module_t *)selected->ac_module;
        }
    }
    return NULL;
}

bool zs_module_is_outranked(const zs_module_t *module, const ompi_communicator_t *comm)
{
    const mca_coll_base_module_t *top = comm->c_coll->coll_allreduce_module;
    mca_coll_base_avail_coll_t *selected;

    /* That one only looks on, and passes every call down. */
    OPAL_LIST_FOREACH (selected, comm->c_coll->module_list, mca_coll_base_avail_coll_t) {
        if (selected->ac_module == top && strcmp(selected->ac_component_name, "monitoring") == 0) {
            return false;
        }
    }
    return top != &module->super;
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

/* Every rank comes to the same answer. */
static bool serves(ompi_communicator_t *comm)
{
    /* That key marks the communicators which han makes for itself. */
    return is_one_job(comm->c_local_group) && !zs_comm_has_info(comm, "ompi_comm_coll_preference");
}

mca_coll_base_module_t *zs_module_query(ompi_communicator_t *comm, int *priority)
{
    zs_follow_thread_level();
    if (!zs_directory_open()) {
        give_up();
    }
    /* An intercommunicator is selected after its local group, before anything is posted there. */
    if (OMPI_COMM_IS_INTER(comm)) {
        zs_module_t *local = zs_module_of(comm->c_local_comm);
        if (local) {
            local->within_intercomm = true;
        }
        return NULL;
    }
    if (!serves(comm)) {
        return NULL;
    }
    zs_module_t *module = OBJ_NEW(zs_module_t);
    if (!module) {
        give_up();
    }
    module->super.coll_module_enable = enable;
    zs_collectives_install(&module->super);
    *priority = zs_parameters.priority;
    return &module->super;
}
