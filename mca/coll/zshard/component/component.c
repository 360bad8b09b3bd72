/* The component's life in a process. */
#include "component/component.h"

#include <stdio.h>
#include <unistd.h>

#include "opal/runtime/opal_progress.h"

#include "component/accelerator.h"
#include "component/datatype.h"
#include "component/empty_calls.h"
#include "component/flag.h"
#include "component/handles.h"
#include "component/match_size.h"
#include "component/reducer.h"
#include "component/transport.h"

zs_parameters_t zs_parameters;
zs_engine_t *zs_process_engine;

static zs_tl_t *transport;
static bool knows_processes;

/* ompi_info gets no further than this, so it is here that the wrong Open MPI is explained. */
static int register_variables(void)
{
    if (!zs_open_mpi_fits(zs_is_asked_for())) {
        return OMPI_SUCCESS;
    }
    int status = zs_parameters_register();

    return status == OMPI_SUCCESS ? zs_counters_register() : status;
}

void zs_end_for_lack_of(const char *what)
{
    zs_print_message("zshard: rank %d has no memory left for %s.\n", zs_world_rank(), what);
    zs_abort_job();
    _exit(1);
}

static int progress(void)
{
    zs_follow_thread_level();
    return zs_flags_progress() + zs_engine_progress(zs_process_engine);
}

/* A rank that saw a call which another drops would be out of step with it. */
static void agree_on_empty_calls(void)
{
    if (!zs_parameters.settings.empty_calls) {
        return;
    }
    zs_empty_calls_census_t census = zs_directory_census();
    if (census.first_to_drop < 0) {
        return;
    }
    if (census.first_to_see == zs_world_rank()) {
        zs_print_message("zshard: rank %d does not see calls of zero elements, so all ranks drop "
                         "them. Send the count before a batch that may be empty.\n",
                         census.first_to_drop);
    }
    zs_parameters.settings.empty_calls = false;
    zs_engine_drop_empty_calls(zs_process_engine);
    zs_empty_calls_close();
}

/* The first communicator is the first moment at which all processes have told of themselves. */
bool zs_component_prepare(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

    zs_follow_thread_level();
    pthread_mutex_lock(&lock);
    if (!knows_processes && zs_directory_open()) {
        knows_processes = true;
        agree_on_empty_calls();
        if (zs_parameters.settings.trace) {
            zs_engine_prepare_trace(zs_process_engine);
        }
    }
    bool is_prepared = knows_processes;
    pthread_mutex_unlock(&lock);
    return is_prepared;
}

/* Each host writes its own, so where there are several their files need different names. */
static void name_trace(zs_parameters_t *parameters)
{
    size_t length = strlen(parameters->trace);

    if (length > 0 && zs_local_ranks() < zs_world_size()) {
        (void)snprintf(parameters->trace + length, sizeof parameters->trace - length, ".%s",
                       ompi_process_info.nodename);
    }
    parameters->settings.trace = length > 0 ? parameters->trace : NULL;
}

/* Open MPI sets this when ranks outnumber slots, and a user may for reasons that we cannot see. */
static bool yields_when_idle(void)
{
    const bool *value = NULL;
    int index = mca_base_var_find("ompi", "mpi", NULL, "yield_when_idle");

    return index >= 0 && mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS &&
           value && *value;
}

/* Here and not later, because Open MPI is about to collect what each process has published. */
static void start_engine(void)
{
    zs_settings_t *settings = &zs_parameters.settings;
    zs_tl_error_t error = {"out of memory"};

    settings->threads = opal_using_threads() || zs_starts_by_session();
    settings->world_rank = zs_world_rank();
    settings->world_size = zs_world_size();
    settings->local_ranks = zs_local_ranks();
    settings->runtime_yields = yields_when_idle();
    settings->empty_calls = settings->empty_calls && zs_empty_calls_open();
    settings->device_memory = zs_parameters.cuda ? zs_accelerator_memory(zs_device_memory()) : NULL;
    name_trace(&zs_parameters);
    zs_requests_open();
    zs_flags_open();
    zs_match_size_open();
    transport = zs_transport_create(&error);
    if (transport) {
        zs_runtime_t runtime = zs_ompi_runtime;
        runtime.is_revoked = zs_tolerates_faults() ? runtime.is_revoked : NULL;
        zs_process_engine = zs_engine_create(settings, &runtime, transport);
    }
    if (!zs_process_engine) {
        zs_print_message(
            "zshard: rank %d cannot start (%s). It needs the UCX that it was built with "
            "on every host.\n",
            settings->world_rank, error.text);
        zs_abort_job();
    }
    zs_directory_publish(zs_engine_presence(zs_process_engine), settings->empty_calls);
    zs_transport_prepare_network(transport);
    /* If this fails, the first call that needs the network tells all its ranks why. */
    if (settings->local_ranks < settings->world_size) {
        zs_engine_open_network(zs_process_engine, &error);
    }
}

/* An error returned from here would only make Open MPI carry on without zshard. */
static int open_component(void)
{
    if (!zs_is_asked_for()) {
        return OMPI_ERR_NOT_AVAILABLE;
    }
    /* Not even Open MPI's way to end a job is safe then. */
    if (!zs_open_mpi_fits(false)) {
        _exit(1);
    }
    if (!zs_parameters_read(&zs_parameters)) {
        zs_abort_job();
    }
    start_engine();
    return zs_open_siblings();
}

/* The thread must be out of Open MPI before that is taken apart. With Sessions, linger() sees to
 * it. */
void zs_component_notice_end(void)
{
    if (!ZS_HAS_SESSIONS && zs_process_engine &&
        ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT) {
        zs_engine_stop_thread(zs_process_engine);
    }
}

static int linger(void)
{
    if (!zs_process_engine) {
        return OMPI_SUCCESS;
    }
    zs_engine_stop_thread(zs_process_engine);
    if (zs_ends_without_barrier()) {
        zs_engine_linger(zs_process_engine);
    }
    return OMPI_SUCCESS;
}

static int start(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads;
    zs_tl_leave_environment(transport);
    zs_transport_follow_unmaps(transport);
    zs_call_before_closing(linger);
    if (opal_progress_register(progress) != OPAL_SUCCESS) {
        zs_print_message("zshard: rank %d cannot start (out of memory).\n", zs_world_rank());
        zs_abort_job();
    }
    /* Not by opal_using_threads(), which also holds at levels where the PML takes no lock. */
    int error =
        zs_parameters.progress_thread ? zs_engine_start_thread(zs_process_engine, mpi_threads) : 0;
    if (error != 0) {
        zs_print_message(
            "zshard: rank %d cannot start its progress thread (%s). Raise the limit on "
            "threads, or set coll_zshard_progress_thread to 0.\n",
            zs_world_rank(), strerror(error));
        zs_abort_job();
    }
    return OMPI_SUCCESS;
}

/* Open MPI calls this even if it never opened the component. */
static int close_component(void)
{
    if (!zs_process_engine) {
        return OMPI_SUCCESS;
    }
    opal_progress_unregister(progress);
    zs_reducers_close();
    zs_empty_calls_close();
    zs_match_size_close();
    if (zs_parameters.report && zs_parameters.settings.world_rank == 0) {
        zs_engine_report(zs_process_engine);
    }
    zs_engine_destroy(zs_process_engine);
    zs_process_engine = NULL;
    zs_transport_destroy(transport);
    zs_directory_close();
    knows_processes = false;
    zs_flags_close();
    zs_requests_close();
    zs_handles_close();
    zs_datatypes_close();
    return OMPI_SUCCESS;
}

mca_coll_base_component_t mca_coll_zshard_component = {
    .collm_version = {ZS_COLL_INTERFACE, .mca_component_name = "zshard",
                      MCA_BASE_MAKE_VERSION(component, ZS_VERSION_MAJOR, ZS_VERSION_MINOR,
                                            ZS_VERSION_RELEASE),
                      .mca_open_component = open_component, .mca_close_component = close_component,
                      .mca_register_component_params = register_variables},
    .collm_init_query = start,
    .collm_comm_query = zs_module_query,
};
