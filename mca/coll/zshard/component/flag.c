/* The lower module reduces two ints on the host: the flag, and whether some rank failed to read it.
 */
#include "component/flag.h"

#include "engine/on_device.h"

enum { VALUE, FAILURE };

static struct {
    zs_lock_t lock;
    zs_list_t list;
    atomic_int count;
} pending;

void zs_flags_open(void)
{
    zs_lock_init(&pending.lock);
    zs_list_init(&pending.list);
}

void zs_flags_close(void)
{
    zs_lock_destroy(&pending.lock);
}

static void complete(zs_request_t *request, zs_status_t status)
{
    zs_call_t *call = &request->arguments.call;

    call->status = status;
    if (call->uses_device) {
        zs_call_leave_devices(call);
    }
    zs_request_complete(call);
}

int zs_flag_post(const void *send, void *receive, ompi_op_t *op, ompi_communicator_t *comm,
                 ompi_request_t **handle, const zs_module_t *module)
{
    zs_request_t *request = zs_request_take();

    if (!request) {
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    zs_call_t *call = &request->arguments.call;
    int *values = request->flag.values;
    zs_describe_allreduce(&request->arguments, send, receive, 1, MPI_INT, op, comm);
    *handle = zs_request_activate(request, comm, module);
    zs_call_find_devices(call);
    values[VALUE] = 0;
    if (call->fault == ZS_OK) {
        zs_buffer_read(call->task.input, 0, &values[VALUE], sizeof *values, NULL);
    }
    bool has_failed = zs_call_await_devices(call, call->fault) != ZS_OK;
    values[FAILURE] = op == MPI_MAX ? has_failed : -has_failed;

    int status = module->lower_iallreduce(MPI_IN_PLACE, values, 2, MPI_INT, op, comm,
                                          &request->flag.lower, module->iallreduce_module);
    if (status != OMPI_SUCCESS) {
        complete(request, ZS_OK);
        ompi_request_free(handle);
        return status;
    }
    zs_lock(&pending.lock);
    zs_list_append(&pending.list, &request->flag.link);
    pending.count++;
    zs_unlock(&pending.lock);
    return OMPI_SUCCESS;
}

static void deliver(zs_request_t *request)
{
    zs_status_t status = request->flag.values[FAILURE] ? ZS_ERR_DEVICE : ZS_OK;

    if (request->flag.lower->req_status.MPI_ERROR != MPI_SUCCESS) {
        status = ZS_ERR_UNREACHABLE;
    }
    ompi_request_free(&request->flag.lower);
    if (status == ZS_OK) {
        zs_buffer_write(request->arguments.call.task.output, 0, &request->flag.values[VALUE],
                        sizeof(int), NULL);
    }
    complete(request, status);
}

int zs_flags_progress(void)
{
    zs_list_t done;
    int count = 0;

    if (atomic_load_explicit(&pending.count, memory_order_relaxed) == 0) {
        return 0;
    }
    zs_list_init(&done);
    zs_lock(&pending.lock);
    ZS_LIST_EACH (link, &pending.list) {
        if (REQUEST_COMPLETE(ZS_CONTAINER(link, zs_request_t, flag.link)->flag.lower)) {
            zs_list_remove(link);
            zs_list_append(&done, link);
            count++;
        }
    }
    pending.count -= count;
    zs_unlock(&pending.lock);
    /* The lower module's result comes before its flag. */
    opal_atomic_rmb();
    for (zs_list_t *link; (link = zs_list_pop(&done));) {
        deliver(ZS_CONTAINER(link, zs_request_t, flag.link));
    }
    return count;
}
