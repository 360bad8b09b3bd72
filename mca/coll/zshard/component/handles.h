/* component/ is Open MPI's side. These are the datatypes and operations that zshard.h adds. */
#ifndef ZS_COMPONENT_HANDLES_H
#define ZS_COMPONENT_HANDLES_H

#include "component/component.h"

#include "api/bridge.h"

/* By the numbers in bridge.h. The null handle on failure, after a message. */
MPI_Datatype zs_handle_datatype(int number);
MPI_Op zs_handle_op(int number);
/* Whether plain MPI calls would take this pair. Neither is null. */
bool zs_can_reduce(MPI_Datatype type, MPI_Op op);

#endif
