#include "buffers.h"

#include "gpu.h"

#include <stdlib.h>
#include <string.h>

static buffers_t create(memory_t memory, size_t bytes)
{
    if (memory == MEMORY_HOST) {
        return (buffers_t){allocate(bytes, 1), allocate(bytes, 1)};
    }
    buffers_t buffers = {gpu_allocate(memory, bytes), gpu_allocate(memory, bytes)};
    if (memory == MEMORY_PINNED) {
        memset(buffers.input, 0, bytes);
        memset(buffers.output, 0, bytes);
    }
    return buffers;
}

static void destroy(memory_t memory, buffers_t buffers)
{
    if (memory == MEMORY_HOST) {
        free(buffers.output);
        free(buffers.input);
    } else {
        gpu_free(memory, buffers.output);
        gpu_free(memory, buffers.input);
    }
}

void buffers_create(call_t *call, size_t bytes)
{
    call->tensors = create(call->memory, bytes);
    /* The host could touch managed memory, but that would move its pages off the GPU. */
    call->mirror = is_on_gpu(call->memory) ? create(MEMORY_PINNED, bytes) : call->tensors;
    call->passed = call->staged ? create(MEMORY_PINNED, bytes) : call->tensors;
    buffers_copy(call->tensors, call->mirror, (span_t){.in_output = false, .bytes = bytes});
    buffers_copy(call->tensors, call->mirror, (span_t){.in_output = true, .bytes = bytes});
}

void buffers_destroy(call_t *call)
{
    if (call->staged) {
        destroy(MEMORY_PINNED, call->passed);
    }
    if (is_on_gpu(call->memory)) {
        destroy(MEMORY_PINNED, call->mirror);
    }
    destroy(call->memory, call->tensors);
}

void buffers_copy(buffers_t to, buffers_t from, span_t span)
{
    if (to.output != from.output) {
        gpu_copy(span_start(to, span), span_start(from, span), span.bytes);
    }
}
