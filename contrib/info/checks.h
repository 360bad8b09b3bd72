/* Each check reports its facts and its problems. */
#ifndef ZS_INFO_CHECKS_H
#define ZS_INFO_CHECKS_H

#include "open_mpi.h"

void check_component(const installation_t *ours, const open_mpi_t *open_mpi);
/* Starts MPI on zshard in one process, since only then does the component read its parameters. */
void check_start(const open_mpi_t *open_mpi);

/* The kinds of shared memory that UCX's settings allow. Both, where that is not known. */
typedef struct {
    bool sysv, posix;
} shared_kinds_t;

shared_kinds_t check_ucx(void);
void check_shared_memory(const open_mpi_t *open_mpi, shared_kinds_t kinds);
void check_cuda(const open_mpi_t *open_mpi);

#endif
