#include "component/background.h"

#include <sched.h>

void zs_await_request(MPI_Request request, double seconds)
{
    double deadline = zs_ompi_runtime.clock(true) + seconds;

    while (!REQUEST_COMPLETE(request) && zs_ompi_runtime.clock(true) < deadline) {
        opal_progress();
        sched_yield();
    }
}

void zs_set_stream(void *stream)
{
    (void)stream;
}
