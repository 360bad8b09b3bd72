/* The calls that check_trace.py expects to find. */
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/trial.h"

#include <unistd.h>

enum { MORE_THAN_ARE_KEPT = 300, OVERLAPPING = 3 };

CASE(trace, last_rank_is_late, NEEDS_PEERS)
{
    MPI_Comm comm = errors_communicator("a\"b\\c\nd%s%n\xc3\xa9\xff\xe2\x82");
    bool is_late = world_rank == world_size - 1;
    struct trial *trials[OVERLAPPING];

    for (int i = 0; i < MORE_THAN_ARE_KEPT; i++) {
        MPI_Barrier(comm);
    }
    turn_begin(is_late);
    if (is_late) {
        usleep(100000);
    }
    for (int i = 0; i < OVERLAPPING; i++) {
        trials[i] = trial_create(
            (struct plan){.comm = comm, .kind = ALLGATHER, .form = NONBLOCKING, .count = 4});
        trial_post(trials[i]);
    }
    turn_end(is_late, 2);
    for (int i = 0; i < OVERLAPPING; i++) {
        trial_finish(trials[i]);
    }
    MPI_Comm_free(&comm);
}
