/* component/ is Open MPI's side. This sets UCX up to run beside Open MPI. */
#ifndef ZS_COMPONENT_TRANSPORT_H
#define ZS_COMPONENT_TRANSPORT_H

#include "ucx_tl/ucx_tl.h"

zs_tl_t *zs_transport_create(zs_tl_error_t *error);
void zs_transport_destroy(zs_tl_t *transport);

#endif
