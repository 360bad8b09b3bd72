/* Grows a job twice by spawning. The newest process sees its peers' locality unlike the others. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { GENERATIONS = 2 };

static int wrong;

static MPI_Comm merge_and_count(MPI_Comm inter, int is_child)
{
    MPI_Comm merged;
    int size;
    int sum = 0;

    MPI_Intercomm_merge(inter, is_child, &merged);
    MPI_Comm_size(merged, &size);
    MPI_Allreduce((int[]){1}, &sum, 1, MPI_INT, MPI_SUM, merged);
    wrong += sum != size;
    return merged;
}

int main(int argc, char **argv)
{
    MPI_Comm all = MPI_COMM_WORLD;
    MPI_Comm inter;
    int born = argc > 1 ? argv[1][0] - '0' : 0;
    int size;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&inter);
    if (inter != MPI_COMM_NULL) {
        all = merge_and_count(inter, 1);
    }
    for (int generation = born + 1; generation <= GENERATIONS; generation++) {
        char digit[] = {(char)('0' + generation), '\0'};
        MPI_Comm_spawn(argv[0], (char *[]){digit, NULL}, generation == 1 ? 2 : 1, MPI_INFO_NULL, 0,
                       all, &inter, MPI_ERRCODES_IGNORE);
        all = merge_and_count(inter, 0);
    }
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, all);
    MPI_Comm_size(all, &size);
    if (born == 0) {
        printf("%d processes, %d wrong sums\n", size, wrong);
        (void)fflush(stdout);
    }
    MPI_Barrier(all);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
