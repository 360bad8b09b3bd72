#include "engine/device/streams.h"

/* One stream's calls fall due in order, and each look is a call of the driver. */
enum { POLLS_PER_FULL_LOOK = 16 };

static _Thread_local void *own_stream = ZS_NO_STREAM;

void zs_stream_set(void *stream)
{
    own_stream = stream;
}

void *zs_stream_of_thread(void)
{
    return own_stream;
}

void zs_marks_add(const zs_engine_t *engine, zs_marks_t *marks, const void *address)
{
    const zs_device_memory_t *memory = engine->settings.device_memory;
    zs_device_error_t error = {.ordinal = -1};
    zs_device_t *device = memory ? memory->device_of((uintptr_t)address, &error) : NULL;
    zs_queue_t *queue = device ? memory->open_queue(device, own_stream, &error) : NULL;

    if (queue && marks->queue) {
        memory->follow(queue, marks->queue);
    }
    marks->queue = queue ? queue : marks->queue;
    if (error.function && !marks->error.function) {
        marks->error = error;
    }
}

void zs_marks_clear(zs_marks_t *marks)
{
    if (marks->queue) {
        marks->queue->memory->close_queue(marks->queue);
    }
    *marks = (zs_marks_t){0};
}

static zs_call_t *awaiting_at(zs_list_t *link)
{
    return ZS_CONTAINER(link, zs_call_t, place.action_link);
}

void zs_streams_await(zs_call_t *call, const zs_call_t *writer)
{
    zs_streams_t *streams = &call->team->engine->streams;

    zs_lock(&streams->lock);
    call->device.delays = writer;
    zs_list_append(&streams->awaiting, &call->place.action_link);
    streams->is_awaited = true;
    streams->delayers += writer != NULL;
    zs_unlock(&streams->lock);
}

/* Needs the lock. */
static bool is_delayed(zs_streams_t *streams, const zs_call_t *writer)
{
    ZS_LIST_EACH (link, &streams->awaiting) {
        // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it loses the list
        if (awaiting_at(link)->device.delays == writer) {
            return true;
        }
    }
    return false;
}

bool zs_streams_delay(zs_call_t *call)
{
    zs_streams_t *streams = &call->team->engine->streams;

    if (streams->delayers == 0) {
        return false;
    }
    zs_lock(&streams->lock);
    bool delays = is_delayed(streams, call);
    if (delays) {
        zs_list_append(&streams->delayed, &call->link);
    }
    zs_unlock(&streams->lock);
    return delays;
}

void zs_streams_take_due(zs_streams_t *streams, zs_list_t *due, zs_list_t *writers)
{
    zs_lock(&streams->lock);
    bool looks_at_all = ++streams->polls % POLLS_PER_FULL_LOOK == 0;
    ZS_LIST_EACH (link, &streams->awaiting) {
        if (zs_call_queues_are_due(awaiting_at(link))) {
            zs_list_remove(link);
            zs_list_append(due, link);
            streams->delayers -= awaiting_at(link)->device.delays != NULL;
        } else if (!looks_at_all) {
            break;
        }
    }
    streams->is_awaited = !zs_list_is_empty(&streams->awaiting);
    if (!zs_list_is_empty(due)) {
        ZS_LIST_EACH (link, &streams->delayed) {
            if (!is_delayed(streams, ZS_CONTAINER(link, zs_call_t, link))) {
                zs_list_remove(link);
                zs_list_append(writers, link);
            }
        }
    }
    zs_unlock(&streams->lock);
}
