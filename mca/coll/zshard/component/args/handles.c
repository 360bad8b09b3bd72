/*
 * Open MPI's tables of types and operations are closed, so to it the half types are derived ones of
 * two bytes, and the operations are a user's. zshard knows them by their handles.
 */
#include "component/args/handles.h"

#include <pthread.h>
#include <stdio.h>

#include "ompi/op/op.h"

#include "component/args/callbacks.h"
#include "component/args/datatype.h"

enum { FEW_PARTS = 8 };

static const struct {
    const char *name;
    zs_type_t element;
} known_types[ZS_DATATYPE_HANDLES] = {
    [ZS_HANDLE_FLOAT16] = {"MPIX_ZSHARD_FLOAT16", ZS_TYPE_FLOAT16},
    [ZS_HANDLE_BFLOAT16] = {"MPIX_ZSHARD_BFLOAT16", ZS_TYPE_BFLOAT16}};

static const struct {
    const char *name;
    zs_op_t meaning;
    MPI_User_function *callback;
} known_ops[ZS_OP_HANDLES] = {[ZS_HANDLE_AVG] = {"MPIX_ZSHARD_AVG", ZS_OP_AVG, zs_callback_avg},
                              [ZS_HANDLE_SUM] = {"MPIX_ZSHARD_SUM", ZS_OP_SUM, zs_callback_sum},
                              [ZS_HANDLE_PROD] = {"MPIX_ZSHARD_PROD", ZS_OP_PROD, zs_callback_prod},
                              [ZS_HANDLE_MIN] = {"MPIX_ZSHARD_MIN", ZS_OP_MIN, zs_callback_min},
                              [ZS_HANDLE_MAX] = {"MPIX_ZSHARD_MAX", ZS_OP_MAX, zs_callback_max}};

/* NULL until first asked for. Only their making takes the lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic MPI_Datatype types[ZS_DATATYPE_HANDLES];
static _Atomic MPI_Op ops[ZS_OP_HANDLES];

static void *give_up(const char *name)
{
    zs_lacks_memory(name);
    return NULL;
}

/* Of bytes, so that one kept from an ended session is refused, and not summed as integers. */
static MPI_Datatype make_type(const char *name)
{
    MPI_Datatype type;

    if (PMPI_Type_contiguous(sizeof(uint16_t), MPI_BYTE, &type) != MPI_SUCCESS) {
        return give_up(name);
    }
    type->super.align = _Alignof(uint16_t);
    if (PMPI_Type_commit(&type) != MPI_SUCCESS || PMPI_Type_set_name(type, name) != MPI_SUCCESS) {
        PMPI_Type_free(&type);
        return give_up(name);
    }
    return type;
}

static MPI_Op make_op(const char *name, MPI_User_function *callback)
{
    MPI_Op op;

    if (PMPI_Op_create(callback, true, &op) != MPI_SUCCESS) {
        return give_up(name);
    }
    (void)snprintf(op->o_name, sizeof op->o_name, "%s", name);
    return op;
}

MPI_Datatype zs_handle_datatype(int number)
{
    if (!types[number]) {
        pthread_mutex_lock(&lock);
        if (!types[number]) {
            types[number] = make_type(known_types[number].name);
        }
        pthread_mutex_unlock(&lock);
    }
    return types[number] ? types[number] : MPI_DATATYPE_NULL;
}

MPI_Op zs_handle_op(int number)
{
    if (!ops[number]) {
        pthread_mutex_lock(&lock);
        if (!ops[number]) {
            ops[number] = make_op(known_ops[number].name, known_ops[number].callback);
        }
        pthread_mutex_unlock(&lock);
    }
    return ops[number] ? ops[number] : MPI_OP_NULL;
}

/* They are not freed: Open MPI may already have torn down the tables that list them. */
void zs_handles_close(void)
{
    for (int number = 0; number < ZS_DATATYPE_HANDLES; number++) {
        types[number] = NULL;
    }
    for (int number = 0; number < ZS_OP_HANDLES; number++) {
        ops[number] = NULL;
    }
}

zs_op_t zs_handle_meaning(MPI_Op op)
{
    for (int number = 0; number < ZS_OP_HANDLES; number++) {
        if (op == ops[number]) {
            return known_ops[number].meaning;
        }
    }
    return ZS_OP_USER;
}

static const zs_numbers_t no_numbers = {NULL, ZS_TYPE_OTHER};

/* Parts without bytes, such as MPI_UB, do not count. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the program has nested its types
static zs_numbers_t common_numbers(const MPI_Datatype *parts, int count)
{
    zs_numbers_t common = no_numbers;

    for (int i = 0; i < count; i++) {
        if (zs_datatype_size(parts[i]) > 0) {
            zs_numbers_t next = zs_numbers_of(parts[i]);
            if (!next.basis || (common.basis && common.basis != next.basis)) {
                return no_numbers;
            }
            common = next;
        }
    }
    return common;
}

// NOLINTNEXTLINE(misc-no-recursion)
static zs_numbers_t numbers_of_parts(MPI_Datatype type)
{
    MPI_Datatype few[FEW_PARTS];
    zs_numbers_t numbers = no_numbers;
    int32_t integers = 0;
    int32_t addresses = 0;
    int32_t count = 0;
    int32_t combiner = 0;

    ompi_datatype_get_args(type, 0, &integers, NULL, &addresses, NULL, &count, NULL, &combiner);
    MPI_Datatype *parts = count <= FEW_PARTS ? few : malloc((size_t)count * sizeof(MPI_Datatype));
    if (parts && ompi_datatype_get_args(type, 1, &integers, NULL, &addresses, NULL, &count, parts,
                                        NULL) == MPI_SUCCESS) {
        numbers = common_numbers(parts, count);
    }
    if (parts != few) {
        free(parts);
    }
    return numbers;
}

// NOLINTNEXTLINE(misc-no-recursion)
zs_numbers_t zs_numbers_of(MPI_Datatype type)
{
    if (ompi_datatype_is_predefined(type)) {
        return (zs_numbers_t){type, zs_datatype_element(type)};
    }
    /* The copy that MPI_Type_get_contents returns shares the record of a type's making. */
    for (int number = 0; number < ZS_DATATYPE_HANDLES; number++) {
        MPI_Datatype half = types[number];
        if (half && half->args == type->args) {
            return (zs_numbers_t){half, known_types[number].element};
        }
    }
    /* Types that Open MPI builds for itself have no such record. */
    return type->args ? numbers_of_parts(type) : no_numbers;
}

/* Bytes, text and logicals have the kernels of integers. Of these, only MPI_BYTE has their flag. */
static bool is_numeric(MPI_Datatype basis)
{
    return !ompi_datatype_is_predefined(basis) ||
           (basis->super.flags & OMPI_DATATYPE_FLAG_DATA_TYPE && basis != MPI_BYTE);
}

bool zs_numbers_take(zs_numbers_t numbers, zs_op_t op)
{
    op = op == ZS_OP_AVG ? ZS_OP_SUM : op;
    return numbers.basis && is_numeric(numbers.basis) &&
           zs_parameters.settings.host_memory->kernels[numbers.element][op];
}

bool zs_can_reduce(MPI_Datatype type, MPI_Op op)
{
    zs_op_t meaning = zs_handle_meaning(op);
    char *reason = NULL;

    if (meaning != ZS_OP_USER) {
        return zs_datatype_size(type) == 0 || zs_numbers_take(zs_numbers_of(type), meaning);
    }
    bool can = op != MPI_REPLACE && op != MPI_NO_OP && ompi_op_is_valid(op, type, &reason, "");
    free(reason);
    return can;
}
