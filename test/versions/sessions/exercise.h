/* What the programs of MPI Sessions do with a communicator. */
#ifndef ZS_TEST_SESSIONS_EXERCISE_H
#define ZS_TEST_SESSIONS_EXERCISE_H

#include <mpi.h>
#include <stdbool.h>

/* Ends the process unless it holds. */
void require(bool holds, const char *what);

/* Calls each served collective once in each of its three forms, and checks the results. */
void exercise(MPI_Comm comm);

#endif
