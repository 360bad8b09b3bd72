/* component/ompi/ is what Open MPI calls. This sets UCX up to run beside Open MPI. */
#ifndef ZS_COMPONENT_OMPI_TRANSPORT_H
#define ZS_COMPONENT_OMPI_TRANSPORT_H

#include "ucx_tl/ucx_tl.h"

/* After zs_directory_publish(). In a job of many hosts it waits for all processes. */
void zs_transport_prepare_network(zs_tl_t *transport);
/* Once more when Open MPI has chosen its own transports, which may have hooked munmap. */
void zs_transport_follow_unmaps(zs_tl_t *transport);
void zs_transport_destroy(zs_tl_t *transport);

#endif
