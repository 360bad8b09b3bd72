/* api/ is the public header and library. This finds the component that Open MPI has loaded. */
#ifndef ZS_API_CONNECT_H
#define ZS_API_CONNECT_H

#include "api/bridge.h"

/* NULL unless the component of this release is running. */
const zs_bridge_t *zs_connect(void);

/* Says why that was NULL, once, and returns an error code whose string says the same. */
int zs_refuse(void);

#endif
