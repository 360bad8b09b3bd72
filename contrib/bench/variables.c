#include "variables.h"

#include <mpi.h>
#include <stdio.h>

bool variable_write(const char *name, size_t bytes)
{
    char text[32];
    int index, count;
    MPI_T_cvar_handle handle;

    if (MPI_T_cvar_get_index(name, &index) != MPI_SUCCESS ||
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) != MPI_SUCCESS) {
        return false;
    }
    snprintf(text, sizeof text, "%zu", bytes);

    bool is_written = MPI_T_cvar_write(handle, text) == MPI_SUCCESS;
    MPI_T_cvar_handle_free(&handle);
    return is_written;
}
