/* component/args/ reads MPI's arguments. This turns them into a call for the engine. */
#ifndef ZS_COMPONENT_ARGS_ARGUMENTS_H
#define ZS_COMPONENT_ARGS_ARGUMENTS_H

#include "component/base/process.h"

#include "ompi/op/op.h"

#include "engine/core/post/post.h"

/* Ragged calls of up to this many ranks allocate nothing. */
enum { ZS_FEW_RANKS = 16 };

/* What a call's plan depends on: see recent.h. */
typedef struct {
    uint64_t owner; /* a module's serial number, or 0 for no key */
    const ompi_datatype_t *type;
    const ompi_op_t *op;
    uint64_t shape;
} zs_key_t;

/*
 * A call, and all that it points to. It holds its own copy of, or reference to, every handle and
 * array that it was given, so the program may free those at once.
 */
typedef struct {
    zs_key_t key;
    zs_call_t call;
    zs_user_op_t user;
    ompi_op_t *op; /* these two are set along with `user` */
    ompi_datatype_t *type;
    zs_extension_t extension;
    size_t *many; /* two tables of ragged sizes, if `few` has no room */
    size_t few[2 * (ZS_FEW_RANKS + 1)];
} zs_arguments_t;

/* None fails: a call that cannot be described gets a `fault`, so that every rank hears of it. */
void zs_describe_allgather(zs_arguments_t *arguments, const void *send, int send_count,
                           ompi_datatype_t *send_type, void *receive, int count,
                           ompi_datatype_t *type, ompi_communicator_t *comm);
void zs_describe_allgatherv(zs_arguments_t *arguments, const void *send, int send_count,
                            ompi_datatype_t *send_type, void *receive, const int *counts,
                            const int *displacements, ompi_datatype_t *type,
                            ompi_communicator_t *comm);
void zs_describe_reduce_scatter(zs_arguments_t *arguments, const void *send, void *receive,
                                const int *counts, ompi_datatype_t *type, ompi_op_t *op,
                                ompi_communicator_t *comm);
void zs_describe_reduce_scatter_block(zs_arguments_t *arguments, const void *send, void *receive,
                                      int count, ompi_datatype_t *type, ompi_op_t *op,
                                      ompi_communicator_t *comm);
void zs_describe_allreduce(zs_arguments_t *arguments, const void *send, void *receive, int count,
                           ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm);
void zs_describe_reduce(zs_arguments_t *arguments, const void *send, void *receive, int count,
                        ompi_datatype_t *type, ompi_op_t *op, int root, ompi_communicator_t *comm);
void zs_describe_scan(zs_arguments_t *arguments, const void *send, void *receive, int count,
                      ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm);
void zs_describe_exscan(zs_arguments_t *arguments, const void *send, void *receive, int count,
                        ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm);
void zs_describe_bcast(zs_arguments_t *arguments, void *buffer, MPI_Count count,
                       ompi_datatype_t *type, int root, ompi_communicator_t *comm);
void zs_describe_barrier(zs_arguments_t *arguments, ompi_communicator_t *comm);
/* A call of no elements. `root` is 0 if the collective has none. */
void zs_describe_empty(zs_arguments_t *arguments, zs_collective_t collective, int root,
                       bool has_ragged_form, ompi_communicator_t *comm);

/* For calls that MPI does not have. The operation comes last, once the task has its `bytes`. */
zs_task_t *zs_describe_begin(zs_arguments_t *arguments, zs_collective_t collective,
                             ompi_communicator_t *comm);
void zs_describe_operation(zs_arguments_t *arguments, ompi_datatype_t *type, ompi_op_t *op);

/* For two tables, each with one entry more than there are ranks. NULL without memory. */
size_t *zs_arguments_room(zs_arguments_t *arguments);

void zs_arguments_release_held(zs_arguments_t *arguments);

static inline void zs_arguments_release(zs_arguments_t *arguments)
{
    const zs_task_t *task = &arguments->call.task;

    if (task->input.layout || task->output.layout || task->reduction.user || arguments->many ||
        task->extension) {
        zs_arguments_release_held(arguments);
    }
}

#endif
