/* What a process maps, and how many of the host's System V segments it takes. */
#include <sys/shm.h>
#include <unistd.h>

#include "test/mpi/harness/footprint.h"
#include "test/mpi/harness/trial.h"

/* The base, and two of UCX's worker. */
enum { FIRST_SEGMENTS = 3, BUCKET_SEGMENTS = 3 };

static int count_own_segments(void)
{
    struct shmid_ds segment; /* has room for the struct shm_info that is written first */
    int count = 0;

    for (int index = shmctl(0, SHM_INFO, &segment); index >= 0; index--) {
        count += shmctl(index, SHM_STAT, &segment) >= 0 && segment.shm_cpid == getpid();
    }
    return count;
}

CASE(wireup, first_calls_map_nothing, NEEDS_ZSHARD)
{
    struct footprint before = footprint_now();
    MPI_Comm half;

    trial_run((struct plan){.kind = ALLGATHER, .count = 100 * KIB});
    MPI_Comm_split(MPI_COMM_WORLD, world_rank % 2, -world_rank, &half);
    trial_run((struct plan){.comm = half, .kind = ALLGATHER, .count = 100 * KIB});
    CHECK_THAT(footprint_since(before).shared == 0, "%d segments were mapped",
               footprint_since(before).segments);
    MPI_Comm_free(&half);
}

CASE(wireup, takes_few_system_v_segments, NEEDS_ZSHARD)
{
    CHECK_THAT(count_own_segments() <= FIRST_SEGMENTS, "%d at first", count_own_segments());
    for (int count = MIB / 4; count < 6 * MIB; count += count / 2) {
        trial_run((struct plan){.kind = BCAST, .form = NONBLOCKING, .count = count});
        meet_in_progress();
    }
    CHECK_THAT(count_own_segments() <= FIRST_SEGMENTS + BUCKET_SEGMENTS, "%d with buckets",
               count_own_segments());
}
