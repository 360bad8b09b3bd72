#include "component/mpix/extensions.h"

#include "component/args/datatype.h"
#include "component/mpix/tensors.h"
#include "component/ompi/request.h"
#include "engine/core/hold.h"
#include "engine/guard/guard.h"

/* A call that is blocking unless it has a handle. */
typedef struct {
    MPI_Comm comm;
    const zs_module_t *module;
    MPI_Request *handle;
    zs_request_t *request;
    zs_arguments_t *arguments;
    zs_arguments_t own_arguments;
} extended_t;

static zs_arguments_t *begin(extended_t *call, MPI_Comm comm, MPI_Request *handle)
{
    call->comm = comm;
    call->module = zs_module_of(comm);
    call->handle = handle;
    call->request = handle ? zs_request_take() : NULL;
    call->arguments = handle ? &call->request->arguments : &call->own_arguments;
    return call->arguments;
}

static int issue(extended_t *call)
{
    if (!call->handle) {
        return zs_arguments_run(call->arguments, call->module);
    }
    *call->handle = zs_request_issue(call->request, ZS_NONBLOCKING, call->comm, call->module);
    return MPI_SUCCESS;
}

int zs_coalesce(zs_collective_t collective, const zs_tensors_t *tensors, MPI_Op op, int root,
                MPI_Comm comm, MPI_Request *handle)
{
    extended_t call;
    zs_task_t *task = zs_describe_begin(begin(&call, comm, handle), collective, comm);

    task->root = root;
    zs_describe_tensors(call.arguments, tensors, call.module->team);
    if (op) {
        zs_describe_operation(call.arguments, tensors->type, op);
    }
    return issue(&call);
}

/* As from MPI_Get_count, it is undefined unless the root sent whole elements. */
static MPI_Count count_of_root(const zs_arguments_t *arguments, int error, size_t element_bytes)
{
    size_t bytes = arguments->extension.root_bytes;

    if (error != MPI_SUCCESS && error != MPI_ERR_TRUNCATE) {
        return MPI_UNDEFINED;
    }
    if (bytes == 0) {
        return 0;
    }
    return element_bytes > 0 && bytes % element_bytes == 0 ? (MPI_Count)(bytes / element_bytes)
                                                           : MPI_UNDEFINED;
}

static void tell_root_count(zs_request_t *request)
{
    const zs_arguments_t *arguments = &request->arguments;

    *request->root_count.to =
        count_of_root(arguments, zs_mpi_error(&arguments->call, arguments->call.status),
                      request->root_count.element_bytes);
}

int zs_counted_bcast(void *buffer, MPI_Count count, MPI_Datatype type, int root,
                     MPI_Count *root_count, MPI_Comm comm, MPI_Request *request)
{
    size_t element_bytes = zs_datatype_size(type);
    extended_t call;
    zs_arguments_t *arguments = begin(&call, comm, request);

    zs_describe_bcast(arguments, buffer, count, type, root, comm);
    arguments->extension = (zs_extension_t){.root_bytes = arguments->call.task.bytes};
    arguments->call.task.extension = &arguments->extension;
    arguments->call.signed_integers = false;
    if (call.request) {
        call.request->root_count.to = root_count;
        call.request->root_count.element_bytes = element_bytes;
        call.request->before_completion = tell_root_count;
        return issue(&call);
    }
    int error = issue(&call);
    *root_count = count_of_root(arguments, error, element_bytes);
    return error;
}

/* A hold waits in Open MPI's progress, which at lower levels would race with the main thread. */
static bool may_hold(void)
{
    int has_begun = 0;
    int level = MPI_THREAD_MULTIPLE;
    int is_main = 1;

    if (PMPI_Initialized(&has_begun) == MPI_SUCCESS && has_begun &&
        PMPI_Query_thread(&level) == MPI_SUCCESS && level != MPI_THREAD_MULTIPLE) {
        PMPI_Is_thread_main(&is_main);
    }
    if (!is_main) {
        zs_print_message("zshard: MPIX_Zshard_guard_hold: a thread other than the main one needs "
                         "MPI_THREAD_MULTIPLE. Ask for it with MPI_Init_thread.\n");
    }
    return is_main;
}

int zs_hold_ranges(int ranges, void *const *starts, const MPI_Count *bytes, zs_hold_mode_t mode,
                   MPIX_Zshard_hold *hold)
{
    if (mode == ZS_AWAIT_TURN && !may_hold()) {
        return MPI_ERR_OTHER;
    }
    zs_layout_t *layout = zs_layout_create(0);
    bool fits = layout != NULL;

    zs_follow_thread_level();
    for (int i = 0; fits && i < ranges; i++) {
        fits = zs_layout_append(layout, (ptrdiff_t)starts[i], (size_t)bytes[i]);
    }
    if (fits) {
        *hold =
            (MPIX_Zshard_hold)(mode == ZS_AWAIT_TURN ? zs_hold_take(zs_process_engine, layout)
                                                     : zs_hold_claim(zs_process_engine, layout,
                                                                     mode == ZS_CLAIM_TO_WRITE));
    }
    zs_layout_release(layout);
    return *hold ? MPI_SUCCESS : zs_lacks_memory("a hold");
}

void zs_release_ranges(MPIX_Zshard_hold hold)
{
    zs_follow_thread_level();
    zs_hold_release((zs_hold_t *)hold);
}

static void *name_of(zs_call_t *call)
{
    if (call->form == ZS_HOLD) {
        return ZS_CONTAINER(call, zs_hold_t, call);
    }
    return call->form == ZS_BLOCKING ? zs_team_comm(call->team)
                                     : ZS_CONTAINER(call, zs_request_t, arguments.call);
}

int zs_find_conflicts(uintptr_t start, size_t bytes, bool is_write, void **names, int room)
{
    zs_follow_thread_level();
    return zs_guard_conflicts(&zs_process_engine->guard, start, bytes, is_write, name_of, names,
                              room);
}
