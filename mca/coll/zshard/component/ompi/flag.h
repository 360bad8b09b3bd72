/*
 * component/ompi/ is what Open MPI calls. MPI_Comm_idup agrees on an id with a MAX or MIN of one
 * int on the parent, posted from progress, and so in another order on each rank. That shape stays
 * outside our sequence, and goes to a lower module. It is also a trainer's overflow flag, so its
 * input is taken at the post like any other, and it may lie on a device.
 */
#ifndef ZS_COMPONENT_OMPI_FLAG_H
#define ZS_COMPONENT_OMPI_FLAG_H

#include "component/ompi/request.h"

void zs_flags_open(void);
void zs_flags_close(void);

int zs_flag_post(const void *send, void *receive, ompi_op_t *op, ompi_communicator_t *comm,
                 ompi_request_t **handle, const zs_module_t *module);
/* Returns how many it advanced. */
int zs_flags_progress(void);

#endif
