/* Communicators on which a call may fail. */
#ifndef TEST_ERRORS_H
#define TEST_ERRORS_H

#include "call.h"

/* A named copy of MPI_COMM_WORLD, whose own handler only counts. */
MPI_Comm errors_communicator(const char *name);

int errors_class(int code);

/* How often such handlers have run since this was last asked, or the last such communicator made.
 */
int errors_take_count(void);

/* Returns the call's error class, and checks that the handler ran once if it failed. */
int errors_run(struct call *call);

#endif
