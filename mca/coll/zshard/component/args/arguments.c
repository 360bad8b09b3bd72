#include "component/args/arguments.h"

#include <stdlib.h>

#include "component/args/datatype.h"
#include "component/args/handles.h"
#include "component/args/type_signature.h"

inline zs_task_t *zs_describe_begin(zs_arguments_t *arguments, zs_collective_t collective,
                                    ompi_communicator_t *comm)
{
    zs_task_t *task = &arguments->call.task;

    zs_follow_thread_level();
    arguments->many = NULL;
    arguments->call.fault = ZS_OK;
    arguments->call.has_plan = false;
    arguments->key = (zs_key_t){0};
    /* Member by member: compilers clear a struct this large with an instruction that is slow to
     * start. */
    task->collective = collective;
    task->rank = ompi_comm_rank(comm);
    task->ranks = ompi_comm_size(comm);
    task->root = 0;
    task->bytes = 0;
    task->input = task->output = (zs_buffer_t){0};
    task->in_place = false;
    task->shards = (zs_shards_t){0};
    task->displacements = NULL;
    task->spacing = 0;
    task->repeat = NULL;
    task->reduction = (zs_reduction_t){0};
    task->extension = NULL;
    task->sent_type = task->received_type = 0;
    task->has_ragged_form = false;
    return task;
}

static inline void describe_buffer(zs_arguments_t *arguments, zs_buffer_t *buffer,
                                   const void *address, size_t count, ompi_datatype_t *type)
{
    if (!zs_datatype_buffer(type, address, count, buffer)) {
        arguments->call.fault = ZS_ERR_MEMORY;
    }
}

size_t *zs_arguments_room(zs_arguments_t *arguments)
{
    int ranks = arguments->call.task.ranks;

    if (ranks > ZS_FEW_RANKS && !arguments->many) {
        arguments->many = malloc(2 * zs_table_bytes(ranks));
    }
    return ranks > ZS_FEW_RANKS ? arguments->many : arguments->few;
}

/* Returns room for the displacements, which follows the starts, or NULL without memory. */
static ptrdiff_t *describe_ragged(zs_arguments_t *arguments, const int *counts, size_t size)
{
    zs_task_t *task = &arguments->call.task;
    size_t ranks = (size_t)task->ranks;
    size_t *starts = zs_arguments_room(arguments);

    task->has_ragged_form = true;
    for (size_t rank = 0; rank < ranks; rank++) {
        size_t bytes = (size_t)counts[rank] * size;
        if (starts) {
            starts[rank] = task->bytes;
        }
        task->bytes += bytes;
        task->shards.largest = zs_max(task->shards.largest, bytes);
    }
    if (!starts) {
        arguments->call.fault = ZS_ERR_MEMORY;
        return NULL;
    }
    starts[ranks] = task->bytes;
    task->shards.starts = task->bytes == ranks * task->shards.largest ? NULL : starts;
    return (ptrdiff_t *)(starts + ranks + 1);
}

__attribute__((always_inline)) static inline void
describe_own_shard(zs_arguments_t *arguments, const void *send, int count, ompi_datatype_t *type)
{
    zs_task_t *task = &arguments->call.task;
    zs_buffer_t own = zs_task_gathered(task, task->rank);

    task->sent_type = send == MPI_IN_PLACE ? task->received_type : zs_type_signature(type);
    if (send == MPI_IN_PLACE) {
        task->input.origin = own.origin;
        task->input.layout = own.layout;
        task->in_place = true;
        if (own.layout) {
            zs_layout_retain(own.layout);
        }
        return;
    }
    describe_buffer(arguments, &task->input, send, (size_t)count, type);
    /* FSDP and ZeRO-3 pass their own shard of the output as the send buffer. */
    task->in_place =
        task->input.origin == own.origin && zs_layout_equal(task->input.layout, own.layout);
    if (arguments->call.fault == ZS_OK &&
        (size_t)count * zs_datatype_size(type) != zs_shard_bytes(&task->shards, task->rank)) {
        arguments->call.fault = ZS_ERR_COUNT;
    }
}

void zs_describe_allgather(zs_arguments_t *arguments, const void *send, int send_count,
                           ompi_datatype_t *send_type, void *receive, int count,
                           ompi_datatype_t *type, ompi_communicator_t *comm)
{
    zs_task_t *task = zs_describe_begin(arguments, ZS_ALLGATHER, comm);

    task->shards.largest = (size_t)count * zs_datatype_size(type);
    task->bytes = task->shards.largest * (size_t)task->ranks;
    task->spacing = count * zs_datatype_extent(type);
    describe_buffer(arguments, &task->output, receive, (size_t)count, type);
    task->received_type = zs_type_signature(type);
    describe_own_shard(arguments, send, send_count, send_type);
}

void zs_describe_allgatherv(zs_arguments_t *arguments, const void *send, int send_count,
                            ompi_datatype_t *send_type, void *receive, const int *counts,
                            const int *displacements, ompi_datatype_t *type,
                            ompi_communicator_t *comm)
{
    zs_task_t *task = zs_describe_begin(arguments, ZS_ALLGATHER, comm);
    size_t size = zs_datatype_size(type);
    ptrdiff_t *in_bytes = describe_ragged(arguments, counts, size);

    for (int rank = 0; in_bytes && rank < task->ranks; rank++) {
        in_bytes[rank] = displacements[rank] * zs_datatype_extent(type);
    }
    task->displacements = in_bytes;
    describe_buffer(arguments, &task->output, receive, size ? task->shards.largest / size : 0,
                    type);
    task->received_type = zs_type_signature(type);
    describe_own_shard(arguments, send, send_count, send_type);
}

static zs_op_t op_of(ompi_op_t *op)
{
    static const zs_op_t ops[] = {[OMPI_OP_MAX] = ZS_OP_MAX,       [OMPI_OP_MIN] = ZS_OP_MIN,
                                  [OMPI_OP_SUM] = ZS_OP_SUM,       [OMPI_OP_PROD] = ZS_OP_PROD,
                                  [OMPI_OP_LAND] = ZS_OP_LAND,     [OMPI_OP_BAND] = ZS_OP_BAND,
                                  [OMPI_OP_LOR] = ZS_OP_LOR,       [OMPI_OP_BOR] = ZS_OP_BOR,
                                  [OMPI_OP_LXOR] = ZS_OP_LXOR,     [OMPI_OP_BXOR] = ZS_OP_BXOR,
                                  [OMPI_OP_MAXLOC] = ZS_OP_MAXLOC, [OMPI_OP_MINLOC] = ZS_OP_MINLOC};

    return ompi_op_is_intrinsic(op) && op->op_type >= OMPI_OP_MAX && op->op_type <= OMPI_OP_MINLOC
               ? ops[op->op_type]
               : ZS_OP_USER;
}

static void apply_ompi_op(const zs_user_op_t *user, void *left, void *right, size_t count)
{
    const zs_arguments_t *arguments = ZS_CONTAINER(user, const zs_arguments_t, user);

    ompi_op_reduce(arguments->op, left, right, count, arguments->type);
}

/* For users' operations, and for the rare predefined type that has no kernel. */
static void describe_ompi_op(zs_arguments_t *arguments, ompi_datatype_t *type, ompi_op_t *op)
{
    zs_task_t *task = &arguments->call.task;
    zs_user_op_t *user = &arguments->user;
    size_t size = zs_datatype_size(type);

    OBJ_RETAIN(op);
    OBJ_RETAIN(type);
    arguments->op = op;
    arguments->type = type;
    *user = (zs_user_op_t){.apply = apply_ompi_op, .layout = zs_datatype_layout(type)};
    task->reduction.user = user;
    task->reduction.is_ordered = !ompi_op_is_commute(op);
    task->reduction.element_bytes = size;
    if (size > 0 && (!user->layout || !zs_user_op_prepare(user, task->bytes / size))) {
        arguments->call.fault = ZS_ERR_MEMORY;
    }
}

/* With a fault in its signature, so that all ranks hear of it. */
static void refuse_operation(zs_arguments_t *arguments)
{
    arguments->call.task.reduction.element_bytes = 1;
    if (arguments->call.fault == ZS_OK && arguments->call.task.bytes > 0) {
        arguments->call.fault = ZS_ERR_OP;
    }
}

/*
 * For a derived type, an operation that is not MPI's, or a pair that has no kernel. With
 * mpi_param_check off, MPI's operations get here with derived types too.
 */
static void describe_any_operation(zs_arguments_t *arguments, ompi_datatype_t *type, ompi_op_t *op)
{
    const zs_memory_t *memory = zs_parameters.settings.host_memory;
    zs_reduction_t *reduction = &arguments->call.task.reduction;
    bool is_mpis = ompi_op_is_intrinsic(op);

    reduction->op = is_mpis ? op_of(op) : zs_handle_meaning(op);
    reduction->type = ZS_TYPE_OTHER;
    /* Of a user's operation only an element's size is compared, since types may differ in form. */
    if (reduction->op == ZS_OP_USER) {
        describe_ompi_op(arguments, type, op);
        return;
    }
    zs_numbers_t numbers = zs_numbers_of(type);
    bool averages = reduction->op == ZS_OP_AVG;
    if (!numbers.basis || (!(is_mpis && ompi_datatype_is_predefined(numbers.basis)) &&
                           !zs_numbers_take(numbers, reduction->op))) {
        refuse_operation(arguments);
        return;
    }
    reduction->type = numbers.element;
    reduction->kernel = memory->kernels[numbers.element][averages ? ZS_OP_SUM : reduction->op];
    reduction->scaled = zs_scaled_kernel(memory, numbers.element, reduction->op);
    reduction->element_bytes = zs_datatype_size(numbers.basis);
    if (!reduction->kernel) {
        describe_ompi_op(arguments, numbers.basis, op);
    }
}

inline void zs_describe_operation(zs_arguments_t *arguments, ompi_datatype_t *type, ompi_op_t *op)
{
    const zs_memory_t *memory = zs_parameters.settings.host_memory;
    zs_reduction_t *reduction = &arguments->call.task.reduction;

    if (ompi_op_is_intrinsic(op) && ompi_datatype_is_predefined(type)) {
        reduction->op = op_of(op);
        reduction->type = zs_datatype_element(type);
        reduction->kernel = memory->kernels[reduction->type][reduction->op];
        reduction->scaled = zs_scaled_kernel(memory, reduction->type, reduction->op);
        reduction->element_bytes = zs_datatype_size(type);
    }
    if (!reduction->kernel) {
        describe_any_operation(arguments, type, op);
    }
}

static inline void describe_reduction(zs_arguments_t *arguments, const void *send, void *receive,
                                      size_t input_count, size_t output_count,
                                      ompi_datatype_t *type, ompi_op_t *op)
{
    zs_task_t *task = &arguments->call.task;

    task->in_place = send == MPI_IN_PLACE || send == receive;
    describe_buffer(arguments, &task->input, task->in_place ? receive : send, input_count, type);
    describe_buffer(arguments, &task->output, receive, output_count, type);
    zs_describe_operation(arguments, type, op);
}

void zs_describe_reduce_scatter(zs_arguments_t *arguments, const void *send, void *receive,
                                const int *counts, ompi_datatype_t *type, ompi_op_t *op,
                                ompi_communicator_t *comm)
{
    zs_task_t *task = zs_describe_begin(arguments, ZS_REDUCE_SCATTER, comm);
    size_t size = zs_datatype_size(type);

    describe_ragged(arguments, counts, size);
    describe_reduction(arguments, send, receive, size ? task->bytes / size : 0,
                       (size_t)counts[task->rank], type, op);
}

void zs_describe_reduce_scatter_block(zs_arguments_t *arguments, const void *send, void *receive,
                                      int count, ompi_datatype_t *type, ompi_op_t *op,
                                      ompi_communicator_t *comm)
{
    zs_task_t *task = zs_describe_begin(arguments, ZS_REDUCE_SCATTER, comm);

    task->shards.largest = (size_t)count * zs_datatype_size(type);
    task->bytes = task->shards.largest * (size_t)task->ranks;
    describe_reduction(arguments, send, receive, (size_t)count * (size_t)task->ranks, (size_t)count,
                       type, op);
}

static inline void describe_whole(zs_arguments_t *arguments, const void *send, void *receive,
                                  int count, ompi_datatype_t *type, ompi_op_t *op)
{
    arguments->call.task.bytes = (size_t)count * zs_datatype_size(type);
    describe_reduction(arguments, send, receive, (size_t)count, (size_t)count, type, op);
}

void zs_describe_allreduce(zs_arguments_t *arguments, const void *send, void *receive, int count,
                           ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm)
{
    zs_describe_begin(arguments, ZS_ALLREDUCE, comm);
    describe_whole(arguments, send, receive, count, type, op);
}

void zs_describe_reduce(zs_arguments_t *arguments, const void *send, void *receive, int count,
                        ompi_datatype_t *type, ompi_op_t *op, int root, ompi_communicator_t *comm)
{
    zs_task_t *task = zs_describe_begin(arguments, ZS_REDUCE, comm);

    task->root = root;
    if (task->rank == root) {
        describe_whole(arguments, send, receive, count, type, op);
        return;
    }
    task->bytes = (size_t)count * zs_datatype_size(type);
    /* Open MPI's own components pass that away from the root too. */
    describe_buffer(arguments, &task->input, send == MPI_IN_PLACE ? receive : send, (size_t)count,
                    type);
    zs_describe_operation(arguments, type, op);
}

void zs_describe_scan(zs_arguments_t *arguments, const void *send, void *receive, int count,
                      ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm)
{
    zs_describe_begin(arguments, ZS_SCAN, comm);
    describe_whole(arguments, send, receive, count, type, op);
}

void zs_describe_exscan(zs_arguments_t *arguments, const void *send, void *receive, int count,
                        ompi_datatype_t *type, ompi_op_t *op, ompi_communicator_t *comm)
{
    zs_task_t *task = zs_describe_begin(arguments, ZS_EXSCAN, comm);

    describe_whole(arguments, send, receive, count, type, op);
    /* Rank 0 has no output, so its input is free after the post. */
    task->in_place &= task->rank > 0;
}

void zs_describe_bcast(zs_arguments_t *arguments, void *buffer, MPI_Count count,
                       ompi_datatype_t *type, int root, ompi_communicator_t *comm)
{
    zs_task_t *task = zs_describe_begin(arguments, ZS_BCAST, comm);

    task->root = root;
    task->bytes = (size_t)count * zs_datatype_size(type);
    describe_buffer(arguments, task->rank == root ? &task->input : &task->output, buffer,
                    (size_t)count, type);
    task->sent_type = task->received_type = zs_type_signature(type);
    arguments->call.signed_integers = task->rank != root && zs_datatype_is_signed_integers(type);
}

void zs_describe_barrier(zs_arguments_t *arguments, ompi_communicator_t *comm)
{
    zs_describe_begin(arguments, ZS_BARRIER, comm);
}

void zs_describe_empty(zs_arguments_t *arguments, zs_collective_t collective, int root,
                       bool has_ragged_form, ompi_communicator_t *comm)
{
    zs_task_t *task = zs_describe_begin(arguments, collective, comm);

    task->root = root;
    task->in_place = !zs_task_is_from_root(task);
    task->sent = task->received = (zs_shards_t){0};
    task->has_ragged_form = has_ragged_form;
    arguments->call.signed_integers = false;
    if (zs_task_reduces(task)) {
        zs_describe_operation(arguments, MPI_BYTE, MPI_BOR);
    }
}

void zs_arguments_release_held(zs_arguments_t *arguments)
{
    const zs_task_t *task = &arguments->call.task;

    zs_layout_release(task->input.layout);
    zs_layout_release(task->output.layout);
    free(arguments->many);
    if (task->extension) {
        free(task->extension->inputs);
        free(task->extension->targets);
    }
    if (task->extension && task->extension->gathered) {
        for (int rank = 0; rank < task->ranks; rank++) {
            zs_layout_release(task->extension->gathered[rank]);
        }
        free(task->extension->gathered);
    }
    if (task->reduction.user) {
        zs_user_op_cleanup(&arguments->user);
        zs_layout_release(arguments->user.layout);
        OBJ_RELEASE(arguments->type);
        OBJ_RELEASE(arguments->op);
    }
}
