/* The module's entry points: each collective in three forms. */
#include "component/args/blocks.h"
#include "component/args/handles.h"
#include "component/ompi/flag.h"
#include "component/ompi/recent.h"

#define UNPACK(...) __VA_ARGS__

zs_recent_t zs_recent;

/* NOLINTBEGIN(bugprone-macro-parentheses): `repoint` is a statement. */
#define ISSUE(name, form, values)                                                                  \
    zs_request_t *request = zs_request_take();                                                     \
    zs_describe_##name(&request->arguments, UNPACK values);                                        \
    *handle = zs_request_issue(request, form, comm, (zs_module_t *)module);                        \
    return OMPI_SUCCESS

#define BLOCKING(function, name, parameters, values)                                               \
    __attribute__((noinline)) static int function(UNPACK parameters,                               \
                                                  mca_coll_base_module_t *module)                  \
    {                                                                                              \
        zs_arguments_t arguments;                                                                  \
        zs_describe_##name(&arguments, UNPACK values);                                             \
        return zs_arguments_run(&arguments, (zs_module_t *)module);                                \
    }

#define PERSISTENT(name, parameters, values)                                                       \
    static int name##_init(UNPACK parameters, ompi_info_t *info, ompi_request_t **handle,          \
                           mca_coll_base_module_t *module)                                         \
    {                                                                                              \
        (void)info;                                                                                \
        ISSUE(name, ZS_PERSISTENT, values);                                                        \
    }

#define THREE_FORMS(name, parameters, values)                                                      \
    BLOCKING(name, name, parameters, values)                                                       \
    PERSISTENT(name, parameters, values)                                                           \
    static int i##name(UNPACK parameters, ompi_request_t **handle, mca_coll_base_module_t *module) \
    {                                                                                              \
        ISSUE(name, ZS_NONBLOCKING, values);                                                       \
    }

/* The same for calls that may be recent ones. `repoint` gives `task` the buffers. */
#define RECENT_FORMS(name, parameters, values, key_values, repoint)                                \
    BLOCKING(name##_on_stack, name, parameters, values)                                            \
    PERSISTENT(name, parameters, values)                                                           \
    __attribute__((noinline)) static int name##_anew(UNPACK parameters,                            \
                                                     mca_coll_base_module_t *module)               \
    {                                                                                              \
        zs_key_t key = zs_key_of((zs_module_t *)module, UNPACK key_values);                        \
        zs_arguments_t *arguments = zs_recent_entry(key);                                          \
        if (!arguments) {                                                                          \
            return name##_on_stack(UNPACK values, module);                                         \
        }                                                                                          \
        zs_describe_##name(arguments, UNPACK values);                                              \
        zs_recent_keep(arguments, key);                                                            \
        zs_recent.is_in_use = true;                                                                \
        int error = zs_arguments_run(arguments, (zs_module_t *)module);                            \
        zs_recent.is_in_use = false;                                                               \
        return error;                                                                              \
    }                                                                                              \
    static int name(UNPACK parameters, mca_coll_base_module_t *module)                             \
    {                                                                                              \
        zs_key_t key = zs_key_of((zs_module_t *)module, UNPACK key_values);                        \
        zs_arguments_t *arguments = zs_recent_entry(key);                                          \
        if (!arguments || !zs_recent_is(arguments, key)) {                                         \
            return name##_anew(UNPACK values, module);                                             \
        }                                                                                          \
        zs_task_t *task = &arguments->call.task;                                                   \
        repoint;                                                                                   \
        return run_again(&arguments->call);                                                        \
    }                                                                                              \
    static int i##name(UNPACK parameters, ompi_request_t **handle, mca_coll_base_module_t *module) \
    {                                                                                              \
        zs_key_t key = zs_key_of((zs_module_t *)module, UNPACK key_values);                        \
        zs_request_t *request = zs_request_take_for(key);                                          \
        zs_task_t *task = &request->arguments.call.task;                                           \
        if (zs_recent_is(&request->arguments, key)) {                                              \
            repoint;                                                                               \
        } else {                                                                                   \
            zs_describe_##name(&request->arguments, UNPACK values);                                \
            zs_recent_keep(&request->arguments, key);                                              \
        }                                                                                          \
        *handle = zs_request_issue(request, ZS_NONBLOCKING, comm, (zs_module_t *)module);          \
        return OMPI_SUCCESS;                                                                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* A call that has a plan holds nothing to release. */
static inline int run_again(zs_call_t *call)
{
    zs_recent.is_in_use = true;
    zs_status_t status = zs_call_run(call);
    zs_recent.is_in_use = false;
    return zs_mpi_error(call, status);
}

/* clang-format off */
RECENT_FORMS(allgather,
             (const void *send, int send_count, ompi_datatype_t *send_type, void *receive, int count,
              ompi_datatype_t *type, ompi_communicator_t *comm),
             (send, send_count, send_type, receive, count, type, comm),
             (ZS_ALLGATHER, count,
              send == MPI_IN_PLACE || (send_type == type && send_count == count) ? type : NULL,
              NULL, 0),
             zs_repoint_allgather(task, send, receive))
THREE_FORMS(allgatherv,
            (const void *send, int send_count, ompi_datatype_t *send_type, void *receive,
             const int *counts, const int *displacements, ompi_datatype_t *type,
             ompi_communicator_t *comm),
            (send, send_count, send_type, receive, counts, displacements, type, comm))
THREE_FORMS(reduce_scatter,
            (const void *send, void *receive, const int *counts, ompi_datatype_t *type,
             ompi_op_t *op, ompi_communicator_t *comm),
            (send, receive, counts, type, op, comm))
RECENT_FORMS(reduce_scatter_block,
             (const void *send, void *receive, int count, ompi_datatype_t *type, ompi_op_t *op,
              ompi_communicator_t *comm),
             (send, receive, count, type, op, comm),
             (ZS_REDUCE_SCATTER, count, type, op, 0), zs_repoint_reduction(task, send, receive))
RECENT_FORMS(allreduce,
             (const void *send, void *receive, int count, ompi_datatype_t *type, ompi_op_t *op,
              ompi_communicator_t *comm),
             (send, receive, count, type, op, comm),
             (ZS_ALLREDUCE, count, type, op, 0), zs_repoint_reduction(task, send, receive))
RECENT_FORMS(bcast,
             (void *buffer, int count, ompi_datatype_t *type, int root, ompi_communicator_t *comm),
             (buffer, count, type, root, comm),
             (ZS_BCAST, count, type, NULL, root), zs_repoint_bcast(task, buffer))
RECENT_FORMS(barrier, (ompi_communicator_t *comm), (comm),
             (ZS_BARRIER, 0, MPI_BYTE, NULL, 0), (void)task)
THREE_FORMS(alltoall,
    (const void *send, int send_count, ompi_datatype_t *send_type, void *receive, int count,
     ompi_datatype_t *type, ompi_communicator_t *comm),
    (send, send_count, send_type, receive, count, type, comm))
THREE_FORMS(alltoallv,
    (const void *send, const int *send_counts, const int *send_displacements,
     ompi_datatype_t *send_type, void *receive, const int *counts, const int *displacements,
     ompi_datatype_t *type, ompi_communicator_t *comm),
    (send, send_counts, send_displacements, send_type, receive, counts, displacements, type,
     comm))
THREE_FORMS(alltoallw,
    (const void *send, const int *send_counts, const int *send_displacements,
     ompi_datatype_t *const *send_types, void *receive, const int *counts,
     const int *displacements, ompi_datatype_t *const *types, ompi_communicator_t *comm),
    (send, send_counts, send_displacements, send_types, receive, counts, displacements, types,
     comm))
THREE_FORMS(gather,
    (const void *send, int send_count, ompi_datatype_t *send_type, void *receive, int count,
     ompi_datatype_t *type, int root, ompi_communicator_t *comm),
    (send, send_count, send_type, receive, count, type, root, comm))
THREE_FORMS(gatherv,
    (const void *send, int send_count, ompi_datatype_t *send_type, void *receive,
     const int *counts, const int *displacements, ompi_datatype_t *type, int root,
     ompi_communicator_t *comm),
    (send, send_count, send_type, receive, counts, displacements, type, root, comm))
THREE_FORMS(scatter,
    (const void *send, int send_count, ompi_datatype_t *send_type, void *receive, int count,
     ompi_datatype_t *type, int root, ompi_communicator_t *comm),
    (send, send_count, send_type, receive, count, type, root, comm))
THREE_FORMS(scatterv,
    (const void *send, const int *send_counts, const int *send_displacements,
     ompi_datatype_t *send_type, void *receive, int count, ompi_datatype_t *type, int root,
     ompi_communicator_t *comm),
    (send, send_counts, send_displacements, send_type, receive, count, type, root, comm))
THREE_FORMS(reduce,
    (const void *send, void *receive, int count, ompi_datatype_t *type, ompi_op_t *op, int root,
     ompi_communicator_t *comm),
    (send, receive, count, type, op, root, comm))
THREE_FORMS(scan,
    (const void *send, void *receive, int count, ompi_datatype_t *type, ompi_op_t *op,
     ompi_communicator_t *comm),
    (send, receive, count, type, op, comm))
THREE_FORMS(exscan,
    (const void *send, void *receive, int count, ompi_datatype_t *type, ompi_op_t *op,
     ompi_communicator_t *comm),
    (send, receive, count, type, op, comm))
/* clang-format on */

/* One shape stays outside our sequence: see flag.h. */
static int iallreduce_or_hand_down(const void *send, void *receive, int count,
                                   ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm,
                                   ompi_request_t **handle, mca_coll_base_module_t *base)
{
    const zs_module_t *module = (const zs_module_t *)base;

    /* Another rank may pass MPI's own operation, and must meet this one. */
    if (count == 1 && type == MPI_INT) {
        zs_op_t meaning = zs_handle_meaning(op);
        op = meaning == ZS_OP_MAX ? MPI_MAX : meaning == ZS_OP_MIN ? MPI_MIN : op;
    }
    if (count != 1 || type != MPI_INT || (op != MPI_MAX && op != MPI_MIN) ||
        !module->iallreduce_module) {
        return iallreduce(send, receive, count, type, op, comm, handle, base);
    }
    return zs_flag_post(send, receive, op, comm, handle, module);
}

/*
 * On an intercommunicator MPI_Comm_idup also reduces and broadcasts within the local group,
 * likewise from progress, between the blocking calls that carry the program's own collectives.
 */
static int ibcast_or_hand_down(void *buffer, int count, ompi_datatype_t *type, int root,
                               ompi_communicator_t *comm, ompi_request_t **handle,
                               mca_coll_base_module_t *base)
{
    const zs_module_t *module = (const zs_module_t *)base;

    return module->within_intercomm && module->ibcast_module
               ? module->lower_ibcast(buffer, count, type, root, comm, handle,
                                      module->ibcast_module)
               : ibcast(buffer, count, type, root, comm, handle, base);
}

static int ireduce_or_hand_down(const void *send, void *receive, int count, ompi_datatype_t *type,
                                ompi_op_t *op, int root, ompi_communicator_t *comm,
                                ompi_request_t **handle, mca_coll_base_module_t *base)
{
    const zs_module_t *module = (const zs_module_t *)base;

    return module->within_intercomm && module->ireduce_module
               ? module->lower_ireduce(send, receive, count, type, op, root, comm, handle,
                                       module->ireduce_module)
               : ireduce(send, receive, count, type, op, root, comm, handle, base);
}

void zs_collectives_install(mca_coll_base_module_t *module)
{
#define INSTALL(name)                                                                              \
    module->coll_##name = (name);                                                                  \
    module->coll_i##name = i##name;                                                                \
    module->coll_##name##_init = name##_init
    INSTALL(allgather);
    INSTALL(allgatherv);
    INSTALL(reduce_scatter);
    INSTALL(reduce_scatter_block);
    INSTALL(allreduce);
    INSTALL(bcast);
    INSTALL(barrier);
    INSTALL(alltoall);
    INSTALL(alltoallv);
    INSTALL(alltoallw);
    INSTALL(gather);
    INSTALL(gatherv);
    INSTALL(scatter);
    INSTALL(scatterv);
    INSTALL(reduce);
    INSTALL(scan);
    INSTALL(exscan);

#undef INSTALL
    module->coll_iallreduce = iallreduce_or_hand_down;
    module->coll_ibcast = ibcast_or_hand_down;
    module->coll_ireduce = ireduce_or_hand_down;
}
