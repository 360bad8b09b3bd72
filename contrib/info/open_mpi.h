/* The Open MPI that `mpirun` on PATH belongs to, as its own programs describe it. */
#ifndef ZS_INFO_OPEN_MPI_H
#define ZS_INFO_OPEN_MPI_H

#include "installation.h"

typedef struct {
    const char *mpirun, *version; /* NULL if there is none, or it is not Open MPI's */
    const char *answers;          /* all that ompi_info printed, or NULL */
    const char *problem, *fix;    /* why there are no answers */
} open_mpi_t;

open_mpi_t find_open_mpi(const installation_t *ours);

/* The rest of ompi_info's line that begins with `key`, or NULL. */
const char *open_mpi_answer(const open_mpi_t *open_mpi, const char *key);
/* Of coll_zshard_NAME. Where Open MPI cannot tell, it is the environment's, or else `initial`. */
const char *parameter_value(const open_mpi_t *open_mpi, const char *name, const char *initial);

/* The next entry of a list that colons separate, or NULL. Advances `*list`. */
const char *next_entry(const char **list);

#endif
