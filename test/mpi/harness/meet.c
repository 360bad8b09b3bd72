/* A barrier that MPI knows nothing about. */
#include "harness.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* How many barriers each rank has come to. */
static atomic_uint *arrivals;

void meet_open(const char *folder)
{
    size_t bytes = MAX_RANKS * sizeof(*arrivals);
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/arrivals", folder);

    int file = open(path, O_RDWR | O_CREAT, 0600);

    if (file < 0 || ftruncate(file, (off_t)bytes) != 0) {
        die("cannot create the file in which ranks meet");
    }
    arrivals = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (arrivals == MAP_FAILED) {
        die("cannot map the file in which ranks meet");
    }
    close(file);
}

void meet_arrive(void)
{
    arrivals[world_rank]++;
}

bool meet_is_complete(void)
{
    for (int rank = 0; rank < world_size; rank++) {
        if (arrivals[rank] < arrivals[world_rank]) {
            return false;
        }
    }
    return true;
}

void meet_outside_mpi(void)
{
    meet_arrive();
    while (!meet_is_complete()) {
        nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
    }
}

void meet_in_progress(void)
{
    meet_arrive();
    while (!meet_is_complete()) {
        progress();
    }
}

void turn_begin(int turn)
{
    for (int i = 0; i < turn; i++) {
        meet_outside_mpi();
    }
}

void turn_end(int turn, int turns)
{
    turn_begin(turns - turn);
}
