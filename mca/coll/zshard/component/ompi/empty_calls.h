/*
 * component/ompi/ is what Open MPI calls. Its bindings return early from most calls of zero
 * elements, before any component sees them. A rank whose batch is empty would then be one call out
 * of step with the others, so these calls are passed on.
 */
#ifndef ZS_COMPONENT_OMPI_EMPTY_CALLS_H
#define ZS_COMPONENT_OMPI_EMPTY_CALLS_H

#include <stdbool.h>

/* False, after a message, if they stay dropped. */
bool zs_empty_calls_open(void);
void zs_empty_calls_close(void);

#endif
