/* component/ is Open MPI's side. This turns a collective's arguments into a call for the engine. */
#ifndef ZS_COMPONENT_ARGUMENTS_H
#define ZS_COMPONENT_ARGUMENTS_H

#include "component/component.h"

#include "ompi/op/op.h"

#include "engine/core/post.h"

/* Ragged calls of up to this many ranks allocate nothing. */
enum { ZS_FEW_RANKS = 64 };

/*
 * A call, and all that it points to. It holds its own copy of, or reference to, every handle and
 * array that it was given, so the program may free those at once.
 */
typedef struct {
    zs_call_t call;
    zs_user_op_t user;
    ompi_op_t *op; /* these two are set along with `user` */
    ompi_datatype_t *type;
    zs_extension_t extension;
    size_t *many; /* starts and displacements, if `few` has no room */
    size_t few[2 * ZS_FEW_RANKS + 1];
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
void zs_describe_bcast(zs_arguments_t *arguments, void *buffer, int count, ompi_datatype_t *type,
                       int root, ompi_communicator_t *comm);
void zs_describe_barrier(zs_arguments_t *arguments, ompi_communicator_t *comm);

/* For calls that MPI does not have. The operation comes last, once the task has its `bytes`. */
zs_task_t *zs_describe_begin(zs_arguments_t *arguments, zs_collective_t collective,
                             ompi_communicator_t *comm);
void zs_describe_operation(zs_arguments_t *arguments, ompi_datatype_t *type, ompi_op_t *op);

void zs_arguments_release_held(zs_arguments_t *arguments);

static inline void zs_arguments_release(zs_arguments_t *arguments)
{
    const zs_task_t *task = &arguments->call.task;

    if (task->input.layout || task->output.layout || task->reduction.user || arguments->many ||
        task->extension) {
        zs_arguments_release_held(arguments);
    }
}

int zs_error_class(const zs_call_t *call, zs_status_t status);

static inline int zs_mpi_error(const zs_call_t *call, zs_status_t status)
{
    return status == ZS_OK ? MPI_SUCCESS : zs_error_class(call, status);
}

/* Runs a described call as a blocking one, and releases it. */
static inline int zs_arguments_run(zs_arguments_t *arguments, const zs_module_t *module)
{
    arguments->call.team = module->team;
    arguments->call.form = ZS_BLOCKING;
    arguments->call.task.type_tag = module->type_tag;
    zs_status_t status = zs_call_run(&arguments->call);
    zs_arguments_release(arguments);
    return zs_mpi_error(&arguments->call, status);
}

#endif
