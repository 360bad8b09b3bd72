/* Open MPI's search path for components: what it leads to, and how to put zshard on it. */
#ifndef ZS_INFO_SEARCH_PATH_H
#define ZS_INFO_SEARCH_PATH_H

#include "open_mpi.h"

/* Reports on the path. Returns the copy of the component that Open MPI takes, or NULL. */
const char *check_search_path(const installation_t *ours, const open_mpi_t *open_mpi);

/* For --env. False, after a message, if no lines would help. */
bool print_environment(const installation_t *ours);

#endif
