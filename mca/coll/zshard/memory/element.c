#include "memory/element.h"

#include "memory/quad.h"

static const struct {
    size_t size;
    const char *name;
} types[ZS_TYPE_COUNT] = {
    [ZS_TYPE_INT8] = {1, "MPI_INT8_T"},
    [ZS_TYPE_UINT8] = {1, "MPI_UINT8_T"},
    [ZS_TYPE_INT16] = {2, "MPI_INT16_T"},
    [ZS_TYPE_UINT16] = {2, "MPI_UINT16_T"},
    [ZS_TYPE_INT32] = {4, "MPI_INT"},
    [ZS_TYPE_UINT32] = {4, "MPI_UNSIGNED"},
    [ZS_TYPE_INT64] = {8, "MPI_INT64_T"},
    [ZS_TYPE_UINT64] = {8, "MPI_UINT64_T"},
    [ZS_TYPE_FLOAT16] = {2, "MPIX_ZSHARD_FLOAT16 or MPIX_C_FLOAT16"},
    [ZS_TYPE_BFLOAT16] = {2, "MPIX_ZSHARD_BFLOAT16"},
    [ZS_TYPE_FLOAT] = {sizeof(float), "MPI_FLOAT"},
    [ZS_TYPE_DOUBLE] = {sizeof(double), "MPI_DOUBLE"},
    [ZS_TYPE_LONG_DOUBLE] = {sizeof(long double), "MPI_LONG_DOUBLE"},
    [ZS_TYPE_QUAD] = {sizeof(zs_quad_t), "MPI_REAL16"},
    [ZS_TYPE_FLOAT16_COMPLEX] = {4, "MPIX_C_SHORT_FLOAT_COMPLEX"},
    [ZS_TYPE_FLOAT_COMPLEX] = {2 * sizeof(float), "MPI_C_FLOAT_COMPLEX"},
    [ZS_TYPE_DOUBLE_COMPLEX] = {2 * sizeof(double), "MPI_C_DOUBLE_COMPLEX"},
    [ZS_TYPE_LONG_DOUBLE_COMPLEX] = {2 * sizeof(long double), "MPI_C_LONG_DOUBLE_COMPLEX"},
    [ZS_TYPE_QUAD_COMPLEX] = {sizeof(zs_quad_complex_t), "MPI_COMPLEX32"},
    [ZS_TYPE_SHORT_INT] = {sizeof(short) + sizeof(int), "MPI_SHORT_INT"},
    [ZS_TYPE_INT_INT] = {2 * sizeof(int), "MPI_2INT"},
    [ZS_TYPE_LONG_INT] = {sizeof(long) + sizeof(int), "MPI_LONG_INT"},
    [ZS_TYPE_FLOAT_INT] = {sizeof(float) + sizeof(int), "MPI_FLOAT_INT"},
    [ZS_TYPE_DOUBLE_INT] = {sizeof(double) + sizeof(int), "MPI_DOUBLE_INT"},
    [ZS_TYPE_LONG_DOUBLE_INT] = {sizeof(long double) + sizeof(int), "MPI_LONG_DOUBLE_INT"},
    [ZS_TYPE_FLOAT_FLOAT] = {2 * sizeof(float), "MPI_2REAL"},
    [ZS_TYPE_DOUBLE_DOUBLE] = {2 * sizeof(double), "MPI_2DOUBLE_PRECISION"},
    [ZS_TYPE_OTHER] = {0, "another datatype"},
};

static const char *const op_names[ZS_OP_COUNT] = {
    [ZS_OP_MAX] = "MPI_MAX",         [ZS_OP_MIN] = "MPI_MIN",
    [ZS_OP_SUM] = "MPI_SUM",         [ZS_OP_PROD] = "MPI_PROD",
    [ZS_OP_LAND] = "MPI_LAND",       [ZS_OP_LOR] = "MPI_LOR",
    [ZS_OP_LXOR] = "MPI_LXOR",       [ZS_OP_BAND] = "MPI_BAND",
    [ZS_OP_BOR] = "MPI_BOR",         [ZS_OP_BXOR] = "MPI_BXOR",
    [ZS_OP_MAXLOC] = "MPI_MAXLOC",   [ZS_OP_MINLOC] = "MPI_MINLOC",
    [ZS_OP_AVG] = "MPIX_ZSHARD_AVG", [ZS_OP_USER] = "a user operation",
};

size_t zs_type_size(zs_type_t type)
{
    return types[type].size;
}

const char *zs_type_name(zs_type_t type)
{
    return types[type].name;
}

const char *zs_op_name(zs_op_t op)
{
    return op_names[op];
}
