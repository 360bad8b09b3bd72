/*
 * component/ompi/ is what Open MPI calls. It may know device memory that zshard does not: ROCm's,
 * or CUDA's in a build without it. Calls on such memory are staged through Open MPI's own copies.
 */
#ifndef ZS_COMPONENT_OMPI_ACCELERATOR_H
#define ZS_COMPONENT_OMPI_ACCELERATOR_H

#include "memory/device.h"

/* A table for all the memory that Open MPI or `own` knows. Often `own`, which may be NULL. */
const zs_device_memory_t *zs_accelerator_memory(const zs_device_memory_t *own);

#endif
