#include "variables.h"

#include "bench.h"

#include <stdio.h>

static void require_success(int status, const char *name)
{
    if (status != MPI_SUCCESS) {
        fprintf(stderr,
                "zshard-bench: cannot set %s. Use the zshard-bench that came with this zshard.\n",
                name);
        MPI_Abort(MPI_COMM_WORLD, EXIT_USAGE);
    }
}

static MPI_T_cvar_handle open_variable(const char *name, int *length)
{
    MPI_T_cvar_handle handle;
    int index;

    require_success(MPI_T_cvar_get_index(name, &index), name);
    require_success(MPI_T_cvar_handle_alloc(index, NULL, &handle, length), name);
    return handle;
}

char *variable_read(const char *name)
{
    int length;
    MPI_T_cvar_handle handle = open_variable(name, &length);
    char *value = allocate((size_t)length + 1, 1);

    require_success(MPI_T_cvar_read(handle, value), name);
    MPI_T_cvar_handle_free(&handle);
    return value;
}

void variable_write(const char *name, const char *value)
{
    int length;
    MPI_T_cvar_handle handle = open_variable(name, &length);

    require_success(MPI_T_cvar_write(handle, value), name);
    MPI_T_cvar_handle_free(&handle);
}
