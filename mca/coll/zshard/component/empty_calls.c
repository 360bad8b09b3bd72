#include "component/request.h"

#include <dlfcn.h>

#include "component/empty_calls.h"

#define QUOTE(name) #name
#define NAME_OF(macro) QUOTE(macro)

static zs_empty_call_fn **hook;

static void describe(zs_arguments_t *arguments, int collective, int root, ompi_communicator_t *comm)
{
    switch (collective) {
    case ZS_EMPTY_ALLGATHER:
        zs_describe_allgather(arguments, MPI_IN_PLACE, 0, MPI_BYTE, NULL, 0, MPI_BYTE, comm);
        break;
    case ZS_EMPTY_REDUCE_SCATTER:
        zs_describe_reduce_scatter_block(arguments, NULL, NULL, 0, MPI_BYTE, MPI_BOR, comm);
        break;
    case ZS_EMPTY_ALLREDUCE:
        zs_describe_allreduce(arguments, NULL, NULL, 0, MPI_BYTE, MPI_BOR, comm);
        break;
    default:
        zs_describe_bcast(arguments, NULL, 0, MPI_BYTE, root, comm);
    }
}

static int serve(int collective, int form, int root, MPI_Comm comm, MPI_Request *handle)
{
    const zs_module_t *module = zs_module_of(comm);
    zs_arguments_t arguments;

    /* At a lower priority, the other ranks' calls go to another component. */
    if (!module || zs_module_is_outranked(module, comm)) {
        return MPI_SUCCESS;
    }
    if (form == ZS_EMPTY_BLOCKING) {
        describe(&arguments, collective, root, comm);
        return zs_arguments_run(&arguments, module);
    }
    zs_request_t *request = zs_request_take();
    ompi_request_free(handle);
    describe(&request->arguments, collective, root, comm);
    *handle = zs_request_issue(
        request, form == ZS_EMPTY_PERSISTENT ? ZS_PERSISTENT : ZS_NONBLOCKING, comm, module);
    return MPI_SUCCESS;
}

bool zs_empty_calls_open(void)
{
    hook = dlsym(RTLD_DEFAULT, NAME_OF(ZS_EMPTY_CALL_HOOK));
    if (hook) {
        *hook = serve;
    }
    return hook != NULL;
}

void zs_empty_calls_close(void)
{
    if (hook) {
        *hook = NULL;
    }
}
