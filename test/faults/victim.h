/* An MPI program that goes through a fault, and checks every result that it is given. */
#ifndef ZS_TEST_FAULTS_VICTIM_H
#define ZS_TEST_FAULTS_VICTIM_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#define REQUIRE(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

extern int rank, ranks;

_Noreturn void fail(const char *file, int line, const char *what);

/* Takes all the memory that the calls need. */
void calls_prepare(void);
/* Its errors are returned. */
MPI_Comm calls_communicator(MPI_Comm parent);
/* These return how many calls gave an error. Wrong data ends the job. */
int calls_of_every_path(MPI_Comm comm);
int calls_extended(MPI_Comm comm);
int calls_broadcast(MPI_Comm comm, int count);

enum { MOST_COUNT = 3 << 19 };

void limit_descriptors(int spare);
void limit_address_space(size_t spare_bytes);
void lift_limits(void);

/* Tries this process's segments as another user of its group. Returns how many there are. */
int stranger_is_refused(int own_segment);
/* A segment of the program's own, which it shares with its group on purpose. */
int stranger_invite(void);

#endif
