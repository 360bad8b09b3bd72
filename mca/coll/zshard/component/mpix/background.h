/* component/ is Open MPI's side. This advances calls while the program computes or sleeps. */
#ifndef ZS_COMPONENT_BACKGROUND_H
#define ZS_COMPONENT_BACKGROUND_H

#include "component/component.h"

/* See `await` and `set_stream` in bridge.h. */
void zs_await_request(MPI_Request request, double seconds);
void zs_set_stream(void *stream);

#endif
