#include "component/mpix/background.h"

#include "ompi/request/request.h"

#include "api/zshard.h"
#include "engine/device/streams.h"

static bool is_over(void *subject)
{
    const ompi_request_t *request = subject;

    return REQUEST_COMPLETE(request) || request->req_state == OMPI_REQUEST_INACTIVE;
}

void zs_await_request(MPI_Request request, double seconds)
{
    zs_follow_thread_level();
    zs_engine_await(zs_process_engine, &(zs_wait_t){is_over, request, seconds,
                                                    request->req_type == OMPI_REQUEST_COLL});
}

void zs_set_stream(void *stream)
{
    zs_stream_set(stream == MPIX_ZSHARD_NO_STREAM ? ZS_NO_STREAM : stream);
}
