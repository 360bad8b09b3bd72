/* component/ompi/ is what Open MPI calls. This decides whether zshard runs, and beside whom. */
#ifndef ZS_COMPONENT_OMPI_SELECTION_H
#define ZS_COMPONENT_OMPI_SELECTION_H

#include <stdbool.h>

/* If not, and `explains`, it says why. Only zs_is_asked_for() is then safe to call. */
bool zs_open_mpi_fits(bool explains);

bool zs_is_asked_for(void);
/* If zshard was named alone, opens the components that serve the other collectives. */
int zs_open_siblings(void);

#endif
