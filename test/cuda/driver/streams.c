/* Streams, and the work in them that waits for the host: callbacks and holds. */
#include "test/cuda/driver/work.h"

typedef struct {
    zs_object_t object;
    zs_queue_t *queue;
} stream_t;

typedef struct {
    CUhostFn function;
    void *data;
    bool started, returned;
} callback_t;

static uint64_t releases;

static void close_stream(zs_object_t *object)
{
    ((stream_t *)object)->queue->open = false;
}

static const zs_class_t stream_class = {"stream", close_stream};

CUresult zs_stream_queue(CUstream stream, zs_queue_t **queue)
{
    if (!stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
        zs_queue_kind_t kind =
            stream == CU_STREAM_PER_THREAD ? ZS_QUEUE_PER_THREAD : ZS_QUEUE_LEGACY;
        CUresult result = zs_context_status(zs_current_context());
        if (result == CUDA_SUCCESS) {
            *queue = zs_default_queue(zs_current_context(), kind);
        }
        return result;
    }
    stream_t *found = zs_object_find(&stream_class, (uintptr_t)stream);
    if (!found) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    *queue = found->queue;
    return zs_context_status(found->object.context);
}

CUresult zs_cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    if (least) {
        *least = 0;
    }
    if (greatest) {
        *greatest = -5;
    }
    return CUDA_SUCCESS;
}

CUresult zs_cuStreamCreate(CUstream *stream, unsigned flags)
{
    if (!stream || flags & ~(unsigned)CU_STREAM_NON_BLOCKING) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    stream_t *created = zs_object_create(&stream_class, zs_current_context(), sizeof *created);
    created->queue =
        zs_queue_open(zs_current_context(), flags ? ZS_QUEUE_NON_BLOCKING : ZS_QUEUE_BLOCKING);
    *stream = (CUstream)created->object.handle;
    return CUDA_SUCCESS;
}

CUresult zs_cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    (void)priority; /* a hint, which promises no order */
    return zs_cuStreamCreate(stream, flags);
}

CUresult zs_cuStreamDestroy_v2(CUstream stream)
{
    stream_t *found = zs_object_find(&stream_class, (uintptr_t)stream);
    if (!found) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    zs_object_destroy(&found->object);
    return CUDA_SUCCESS;
}

CUresult zs_cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    zs_queue_t *queue;
    CUresult result = context ? zs_stream_queue(stream, &queue) : CUDA_ERROR_INVALID_VALUE;
    if (result == CUDA_SUCCESS) {
        *context = queue->context;
    }
    return result;
}

CUresult zs_cuStreamQuery(CUstream stream)
{
    zs_queue_t *queue;
    CUresult result = zs_stream_queue(stream, &queue);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    return zs_query(zs_horizon_of(queue), &queue->refusals) ? zs_context_status(queue->context)
                                                            : CUDA_ERROR_NOT_READY;
}

CUresult zs_cuStreamSynchronize(CUstream stream)
{
    zs_queue_t *queue;
    CUresult result = zs_stream_queue(stream, &queue);
    return result == CUDA_SUCCESS ? zs_synchronise_queue(queue) : result;
}

static void *call_back(void *arguments)
{
    callback_t *callback = arguments;
    zs_in_host_callback = true;
    callback->function(callback->data);
    zs_lock();
    callback->returned = true;
    zs_unlock();
    return NULL;
}

/* On a thread of its own, so that a callback that blocks does not block a query. */
static bool attempt_callback(CUcontext context, void *arguments)
{
    callback_t *callback = arguments;
    if (callback->started) {
        return callback->returned;
    }
    if (context->poison != CUDA_SUCCESS) {
        return true;
    }
    callback->started = true;
    zs_start_thread(call_back, callback);
    return false;
}

CUresult zs_cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data)
{
    zs_queue_t *queue;
    CUresult result = function ? zs_stream_queue(stream, &queue) : CUDA_ERROR_INVALID_VALUE;
    if (result == CUDA_SUCCESS) {
        callback_t *callback = zs_submit(queue, attempt_callback, sizeof *callback);
        *callback = (callback_t){.function = function, .data = data};
    }
    return result;
}

static bool attempt_hold(CUcontext context, void *releases_before)
{
    (void)context;
    return releases > *(uint64_t *)releases_before;
}

CUresult zs_hold_stream(CUstream stream)
{
    zs_queue_t *queue;
    CUresult result = zs_stream_queue(stream, &queue);
    if (result == CUDA_SUCCESS) {
        *(uint64_t *)zs_submit(queue, attempt_hold, sizeof releases) = releases;
    }
    return result;
}

void zs_release_holds(void)
{
    releases++;
}
