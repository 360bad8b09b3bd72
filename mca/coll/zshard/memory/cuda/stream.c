#include "memory/cuda/stream.h"

#include <stdlib.h>

static void destroy(zs_stream_t *stream, bool is_current)
{
    for (int i = 0; is_current && i < ZS_STREAM_EVENTS && stream->events[i]; i++) {
        zs_cuda.cuEventDestroy(stream->events[i]);
    }
    if (is_current && stream->handle) {
        zs_cuda.cuStreamDestroy(stream->handle);
    }
    if (is_current && stream->pinned) {
        zs_cuda.cuMemFreeHost(stream->pinned);
    }
    free(stream);
}

/* Of the highest priority, since other ranks wait for its work while the GPU is busy. */
static zs_stream_t *create(zs_device_error_t *error)
{
    zs_stream_t *stream = calloc(1, sizeof *stream);
    int least;
    int greatest;

    if (!stream) {
        zs_cuda_check(error, "calloc", CUDA_ERROR_OUT_OF_MEMORY);
        return NULL;
    }
    bool is_whole = ZS_CUDA(error, cuCtxGetStreamPriorityRange, &least, &greatest) &&
                    ZS_CUDA(error, cuStreamCreateWithPriority, &stream->handle,
                            CU_STREAM_NON_BLOCKING, greatest);
    for (int i = 0; is_whole && i < ZS_STREAM_EVENTS; i++) {
        is_whole = ZS_CUDA(error, cuEventCreate, &stream->events[i], CU_EVENT_DISABLE_TIMING);
    }
    if (!is_whole) {
        destroy(stream, true);
    }
    return is_whole ? stream : NULL;
}

zs_stream_t *zs_stream_borrow(zs_context_t *context, zs_device_error_t *error)
{
    pthread_mutex_lock(&context->lock);
    zs_stream_t *stream = context->spare_streams;
    if (stream) {
        context->spare_streams = stream->next;
    }
    pthread_mutex_unlock(&context->lock);
    return stream ? stream : create(error);
}

void zs_stream_return(zs_context_t *context, zs_stream_t *stream)
{
    stream->passed = stream->marked;
    stream->has_unmarked_work = false;
    stream->copy_count = 0;
    stream->used = 0;
    pthread_mutex_lock(&context->lock);
    stream->next = context->spare_streams;
    context->spare_streams = stream;
    pthread_mutex_unlock(&context->lock);
}

void zs_streams_destroy(zs_context_t *context, bool is_current)
{
    while (context->spare_streams) {
        zs_stream_t *stream = context->spare_streams;
        context->spare_streams = stream->next;
        destroy(stream, is_current);
    }
}
