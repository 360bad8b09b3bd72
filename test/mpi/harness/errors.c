#include "errors.h"

static int handler_calls;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the types */
static void count_error(MPI_Comm *comm, int *error, ...)
{
    (void)comm;
    (void)error;
    handler_calls++;
}

MPI_Comm errors_communicator(const char *name)
{
    MPI_Errhandler handler;
    MPI_Comm comm;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_name(comm, name);
    MPI_Comm_create_errhandler(count_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    handler_calls = 0;
    return comm;
}

int errors_class(int code)
{
    int class;

    MPI_Error_class(code, &class);
    return class;
}

int errors_take_count(void)
{
    int count = handler_calls;

    handler_calls = 0;
    return count;
}

int errors_run(struct call *call)
{
    int error;

    handler_calls = 0;
    MPI_Error_class(call_run(call), &error);
    CHECK_THAT(handler_calls == (error != MPI_SUCCESS), "%s %s: %d handler calls, error class %d",
               form_names[call->form], kind_names[call->kind], handler_calls, error);
    return error;
}
