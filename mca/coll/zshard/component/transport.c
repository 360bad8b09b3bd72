#include "component/transport.h"

zs_tl_t *zs_transport_create(zs_tl_error_t *error)
{
    return zs_tl_create(error);
}

void zs_transport_destroy(zs_tl_t *transport)
{
    zs_tl_destroy(transport);
}
