/* Open MPI's copies are done when they return, so a queue here never has work. */
#include "component/ompi/accelerator.h"

#include <stdlib.h>

#include "component/base/versions.h"
#include "memory/buffer.h"

typedef struct {
    zs_queue_t super;
    char *stage; /* NULL until it is needed */
} queue_t;

static const zs_device_memory_t table;
static const zs_device_memory_t *own_table;
static zs_accelerator_t accelerator;
/* Its copies find the device themselves, so one stands for all. */
static zs_device_t any_device = {.memory = &table, .ordinal = -1};

static void fail(zs_device_error_t *error, const char *function, const char *reason)
{
    if (!error->function) {
        *error = (zs_device_error_t){function, reason, -1};
    }
}

static zs_device_t *device_of(uintptr_t address, zs_device_error_t *error)
{
    zs_device_t *device = own_table ? own_table->device_of(address, error) : NULL;

    if (device || error->function) {
        return device;
    }
    return zs_accelerator_has(&accelerator, (void *)address) ? &any_device : NULL;
}

static zs_queue_t *open_queue(zs_device_t *device, void *stream, zs_device_error_t *error)
{
    if (device != &any_device) {
        return device->memory->open_queue(device, stream, error);
    }
    if (stream != ZS_NO_STREAM) {
        fail(error, "MPIX_Zshard_set_stream",
             "this build has no streams on such a device, so synchronise it and name none");
        return NULL;
    }
    queue_t *queue = calloc(1, sizeof *queue);
    if (!queue) {
        fail(error, "calloc", "out of memory");
        return NULL;
    }
    queue->super = (zs_queue_t){.memory = &table, .device = device};
    return &queue->super;
}

static void follow(zs_queue_t *queue, zs_queue_t *other)
{
    if (queue->memory == own_table && other->memory == own_table) {
        own_table->follow(queue, other);
    } else {
        other->memory->finish(other);
        other->memory->close_queue(other);
    }
}

static void close_queue(zs_queue_t *queue)
{
    free(((queue_t *)queue)->stage);
    free(queue);
}

static void *stage(zs_queue_t *queue, size_t bytes)
{
    char **memory = &((queue_t *)queue)->stage;

    (void)bytes;
    if (!*memory && !(*memory = malloc(ZS_DEVICE_STAGE_BYTES))) {
        fail(&queue->error, "malloc", "out of memory");
    }
    return queue->error.function ? NULL : *memory;
}

/* One copy for each unbroken piece, as Open MPI's own datatypes make. */
static void copy(zs_buffer_t buffer, size_t offset, char *host, size_t bytes, bool to_device)
{
    zs_device_error_t *error = &buffer.queue->error;

    for (size_t done = 0, step; done < bytes && !error->function; done += step) {
        uintptr_t at = buffer.origin + offset + done;
        step = buffer.layout ? zs_layout_locate(buffer.layout, buffer.origin, offset + done, &at)
                             : bytes;
        step = step < bytes - done ? step : bytes - done;
        /* Asking also gives a thread that has no CUDA context the buffer's. */
        if (done == 0) {
            zs_accelerator_has(&accelerator, (void *)at);
        }
        if (!zs_accelerator_copy(&accelerator, to_device ? (void *)at : host + done,
                                 to_device ? host + done : (void *)at, step)) {
            fail(error, "Open MPI's copy", "its accelerator component gave an error");
        }
    }
}

static void read_bytes(zs_buffer_t from, size_t offset, void *to, size_t bytes)
{
    copy(from, offset, to, bytes, false);
}

static void write_bytes(zs_buffer_t to, size_t offset, const void *from, size_t bytes)
{
    copy(to, offset, (char *)from, bytes, true);
}

static void fill(zs_buffer_t to, size_t offset, unsigned char value, size_t bytes)
{
    for (size_t done = 0, step; done < bytes; done += step) {
        step = bytes - done < ZS_DEVICE_STAGE_BYTES ? bytes - done : ZS_DEVICE_STAGE_BYTES;
        void *filled = stage(to.queue, step);
        if (filled) {
            write_bytes(to, offset + done, memset(filled, value, step), step);
        }
    }
}

static bool is_due(zs_queue_t *queue)
{
    (void)queue;
    return true;
}

static void lead(zs_queue_t *queue, void *stream)
{
    (void)queue;
    (void)stream;
}

static bool has_kernels(zs_queue_t *queue)
{
    (void)queue;
    return false;
}

static bool can_reduce(zs_type_t type, zs_op_t op, int inputs)
{
    (void)type;
    (void)op;
    (void)inputs;
    return false;
}

static uint64_t mark(zs_queue_t *queue)
{
    (void)queue;
    return 0;
}

static bool has_passed(zs_queue_t *queue, uint64_t work)
{
    (void)work;
    return is_due(queue);
}

static void finish(zs_queue_t *queue)
{
    (void)queue;
}

static bool pin(zs_device_t *device, void *host, size_t bytes)
{
    (void)device;
    (void)host;
    (void)bytes;
    return false;
}

static void close_table(void)
{
    if (own_table) {
        own_table->close();
    }
}

/* Without kernels no data stays on the device, and that is all that the other entries are for. */
static const zs_device_memory_t table = {.device_of = device_of,
                                         .open_queue = open_queue,
                                         .follow = follow,
                                         .is_due = is_due,
                                         .lead = lead,
                                         .close_queue = close_queue,
                                         .read = read_bytes,
                                         .start_read = read_bytes,
                                         .write = write_bytes,
                                         .fill = fill,
                                         .has_kernels = has_kernels,
                                         .can_reduce = can_reduce,
                                         .stage = stage,
                                         .mark = mark,
                                         .has_passed = has_passed,
                                         .finish = finish,
                                         .pin = pin,
                                         .close = close_table};

const zs_device_memory_t *zs_accelerator_memory(const zs_device_memory_t *own)
{
    const char *name = zs_accelerator_find(&accelerator);

    own_table = own;
    return !name || (own && strcmp(name, "cuda") == 0) ? own : &table;
}
