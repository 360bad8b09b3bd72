/* component/ompi/ is what Open MPI calls. This is what the engine needs of it in return. */
#ifndef ZS_COMPONENT_OMPI_RUNTIME_H
#define ZS_COMPONENT_OMPI_RUNTIME_H

#include "engine/state/runtime.h"

extern const zs_runtime_t zs_ompi_runtime;

#endif
