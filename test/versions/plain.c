/* A job that any Open MPI can run. It names the library that ran it. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    int sum = 1;

    MPI_Init(NULL, NULL);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Get_library_version(library, &length);
    printf("%d ranks on %.*s\n", sum, (int)strcspn(library, ","), library);
    MPI_Finalize();
    return 0;
}
