/* component/ompi/ is what Open MPI calls. These are zshard's parameters and MPI_T counters. */
#ifndef ZS_COMPONENT_OMPI_PARAMETERS_H
#define ZS_COMPONENT_OMPI_PARAMETERS_H

#include "component/base/process.h"

int zs_counters_register(const mca_base_component_t *component);
int zs_parameters_register(const mca_base_component_t *component);
/* False, after a message for each bad value. */
bool zs_parameters_read(zs_parameters_t *parameters);
/* The same for those that MPI_T may have changed since. */
bool zs_parameters_read_tuning(zs_tuning_t *tuning);

#endif
