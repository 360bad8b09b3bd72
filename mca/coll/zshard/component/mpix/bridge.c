/* The table through which libzshard calls the component. */
#include <stdio.h>

#include "component/args/datatype.h"
#include "component/args/handles.h"
#include "component/mpix/extensions.h"
#include "component/mpix/reducer.h"
#include "component/ompi/request.h"
#include "engine/device/streams.h"
#include "engine/log/finding.h"
#include "engine/log/message.h"
#include "engine/watch/nonfinite.h"

static bool is_running(void)
{
    return zs_process_engine != NULL;
}

static bool serves(MPI_Comm comm)
{
    const zs_module_t *module = zs_module_of(comm);

    return module && !zs_module_is_outranked(module, comm);
}

static void complain(MPI_Comm comm, const char *text)
{
    const zs_module_t *module = comm == MPI_COMM_NULL ? NULL : zs_module_of(comm);

    if (module) {
        zs_team_keep_error(module->team, text);
    }
    zs_print_message("%s", text);
}

static bool takes_type(MPI_Datatype type, bool dense)
{
    return ompi_datatype_is_committed(type) && ompi_datatype_is_valid(type) &&
           (!dense || (zs_datatype_is_dense(type) && type->super.true_lb == 0));
}

static void set_type_tag(MPI_Comm comm, uint8_t tag)
{
    zs_module_set_type_tag(zs_module_of(comm), tag);
}

static void last_error(MPI_Comm comm, char *text, size_t bytes)
{
    zs_team_copy_error(zs_module_of(comm)->team, text, bytes);
}

static void label_tensors(MPI_Comm comm, const char *label)
{
    zs_team_label_tensors(zs_module_of(comm)->team, label);
}

static void last_nonfinite(char *json, size_t bytes)
{
    zs_finding_t latest;
    zs_text_t text = {0};

    zs_nonfinite_latest(zs_process_engine, &latest);
    zs_describe_finding_in_json(&text, &latest);
    (void)snprintf(json, bytes, "%s", text.bytes);
}

static double warn_after(void)
{
    return zs_process_engine->settings.warn_after;
}

typedef struct {
    ompi_request_t *request;
    void *stream;
} awaited_t;

static bool is_over(void *subject)
{
    const awaited_t *awaited = subject;
    ompi_request_t *request = awaited->request;

    return REQUEST_COMPLETE(request) || request->req_state == OMPI_REQUEST_INACTIVE ||
           (awaited->stream != MPIX_ZSHARD_NO_STREAM &&
            zs_request_detach(request, awaited->stream));
}

static void await(MPI_Request request, void *stream, double seconds)
{
    zs_follow_thread_level();
    zs_engine_await(zs_process_engine, &(zs_wait_t){is_over, &(awaited_t){request, stream}, seconds,
                                                    request->req_type == OMPI_REQUEST_COLL});
}

static void set_stream(void *stream)
{
    zs_stream_set(stream == MPIX_ZSHARD_NO_STREAM ? ZS_NO_STREAM : stream);
}

OMPI_DECLSPEC extern const zs_bridge_t mca_coll_zshard_bridge;

const zs_bridge_t mca_coll_zshard_bridge = {.version = ZS_VERSION,
                                            .is_running = is_running,
                                            .serves = serves,
                                            .complain = complain,
                                            .takes_type = takes_type,
                                            .can_reduce = zs_can_reduce,
                                            .datatype = zs_handle_datatype,
                                            .op = zs_handle_op,
                                            .coalesce = zs_coalesce,
                                            .counted_bcast = zs_counted_bcast,
                                            .reducer_create = zs_reducer_create,
                                            .reducer_comm = zs_reducer_comm,
                                            .reducer_type = zs_reducer_type,
                                            .reducer_add = zs_reducer_add,
                                            .reducer_flush = zs_reducer_flush,
                                            .reducer_free = zs_reducer_free,
                                            .hold = zs_hold_ranges,
                                            .release = zs_release_ranges,
                                            .conflicts = zs_find_conflicts,
                                            .set_stream = set_stream,
                                            .set_type_tag = set_type_tag,
                                            .await = await,
                                            .last_error = last_error,
                                            .label_tensors = label_tensors,
                                            .last_nonfinite = last_nonfinite,
                                            .warn_after = warn_after};
