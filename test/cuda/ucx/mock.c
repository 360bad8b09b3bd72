/*
 * A libucp.so.0 to preload. It depends on the real one, where dlsym finds all that is not here.
 * Like a network card it waits for no stream, so data that is handed over too early arrives stale.
 */
#include "mock.h"
#include "../driver/stand_in.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

zs_mock_ucx_counts_fn zs_mock_ucx_counts;

static _Atomic uint64_t sent, received;
/* Of the first device memory that it is given. */
static CUcontext context;
/* The latest receive into device memory, while it is pending. */
static void *receiving;

zs_mock_ucx_counts_t zs_mock_ucx_counts(void)
{
    return (zs_mock_ucx_counts_t){.sent = sent, .received = received};
}

/* NULL until someone else has loaded the driver. */
static const zs_stand_in_t *find_stand_in(void)
{
    static const zs_stand_in_t *_Atomic stand_in;

    if (stand_in == NULL) {
        void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
        zs_stand_in_fn *controls = driver != NULL ? dlsym(driver, ZS_STAND_IN_SYMBOL) : NULL;

        stand_in = controls != NULL ? controls() : NULL;
    }
    return stand_in;
}

#define DRIVER(name)                                                                               \
    ((__typeof__(name) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), #name))

/* A real UCX would copy in the current context, or make one on device 0. */
static void require_context(const char *function)
{
    CUcontext current = NULL;

    DRIVER(cuCtxGetCurrent)(&current);
    context = context ? context : current;
    if (current == NULL || current != context) {
        fprintf(stderr, "mock UCX: %s in the wrong context\n", function);
        abort();
    }
}

/* A range that only starts in device memory stays as it is, and so crashes. Counts are in bytes,
 * since zshard passes no datatype. */
static void *reachable(const void *buffer, size_t bytes, _Atomic uint64_t *total)
{
    const zs_stand_in_t *stand_in = find_stand_in();
    void *hidden = stand_in != NULL ? stand_in->translate((CUdeviceptr)buffer, bytes) : NULL;

    if (hidden == NULL) {
        return (void *)buffer;
    }
    require_context("a transfer");
    *total += bytes;
    return hidden;
}

static ucp_request_param_t for_host_memory(const ucp_request_param_t *param)
{
    ucp_request_param_t copy = *param;

    copy.op_attr_mask &= ~(uint32_t)UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    return copy;
}

ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t *attr)
{
    ucs_status_t status = REAL(ucp_context_query)(context_p, attr);

    if (status == UCS_OK && (attr->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES)) {
        attr->memory_types |= UINT64_C(1) << UCS_MEMORY_TYPE_CUDA;
    }
    return status;
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    ucp_request_param_t copy = for_host_memory(param);

    return REAL(ucp_tag_send_nbx)(ep, reachable(buffer, count, &sent), count, tag, &copy);
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param)
{
    ucp_request_param_t copy = for_host_memory(param);

    void *target = reachable(buffer, count, &received);
    void *request = REAL(ucp_tag_recv_nbx)(worker, target, count, tag, tag_mask, &copy);

    receiving = target != buffer ? request : receiving;
    return request;
}

void ucp_request_free(void *request)
{
    receiving = request == receiving ? NULL : receiving;
    REAL(ucp_request_free)(request);
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    if (receiving != NULL) {
        require_context("progress");
    }
    return REAL(ucp_worker_progress)(worker);
}
