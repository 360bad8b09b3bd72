/*
 * component/ompi/ is what Open MPI calls. A program makes the same small calls in every step. So
 * recent ones keep their descriptions, and with them their plans (engine/core/post/replay.h). A
 * call with the key of such a one only points it at its own buffers.
 *
 * A blocking call finds it in a table, and a nonblocking one in the request that it reuses.
 */
#ifndef ZS_COMPONENT_OMPI_RECENT_H
#define ZS_COMPONENT_OMPI_RECENT_H

#include "component/args/arguments.h"
#include "component/ompi/module.h"

enum { ZS_RECENT_BITS = 4 };

/* For a process without threads. A call's progress may make another, and so it can be in use. */
typedef struct {
    bool is_in_use;
    zs_arguments_t calls[1 << ZS_RECENT_BITS];
} zs_recent_t;

extern __attribute__((visibility("hidden"))) zs_recent_t zs_recent;

static inline zs_key_t zs_key_of(const zs_module_t *module, zs_collective_t collective, int count,
                                 const ompi_datatype_t *type, const ompi_op_t *op, int root)
{
    /* A root has 24 bits, as in a signature. */
    return (zs_key_t){module->serial, type, op,
                      (uint32_t)count | (uint64_t)(uint32_t)root << 40 |
                          (uint64_t)collective << 32};
}

/* NULL if the table may not be used. */
static inline zs_arguments_t *zs_recent_entry(zs_key_t key)
{
    uint64_t sum = key.owner + (uintptr_t)key.type + (uintptr_t)key.op + key.shape;

    zs_follow_thread_level();
    return zs_has_threads() || zs_recent.is_in_use
               ? NULL
               : &zs_recent.calls[sum * UINT64_C(0x9e3779b97f4a7c15) >> (64 - ZS_RECENT_BITS)];
}

static inline bool zs_recent_is(const zs_arguments_t *arguments, zs_key_t key)
{
    return arguments->call.has_plan && arguments->key.owner == key.owner &&
           arguments->key.type == key.type && arguments->key.op == key.op &&
           arguments->key.shape == key.shape;
}

/* For a call just described. Any other handle could be freed, and its address used again. */
static inline void zs_recent_keep(zs_arguments_t *arguments, zs_key_t key)
{
    if (key.type && ompi_datatype_is_predefined(key.type) &&
        (!key.op || key.op->o_flags & OMPI_OP_FLAGS_INTRINSIC)) {
        arguments->key = key;
    }
}

/* These do for a predefined type what args/arguments.c does with the buffers. */

static inline void zs_repoint_reduction(zs_task_t *task, const void *send, void *receive)
{
    task->input.origin = (uintptr_t)(send == MPI_IN_PLACE ? receive : send);
    task->output.origin = (uintptr_t)receive;
    task->in_place = task->input.origin == task->output.origin;
}

static inline void zs_repoint_allgather(zs_task_t *task, const void *send, void *receive)
{
    uintptr_t own = (uintptr_t)receive + (uintptr_t)(task->rank * task->spacing);

    task->input.origin = send == MPI_IN_PLACE ? own : (uintptr_t)send;
    task->output.origin = (uintptr_t)receive;
    task->in_place = task->input.origin == own;
}

static inline void zs_repoint_bcast(zs_task_t *task, void *buffer)
{
    (task->rank == task->root ? &task->input : &task->output)->origin = (uintptr_t)buffer;
}

#endif
