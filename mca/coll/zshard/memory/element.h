/* memory/ copies and reduces bytes. This file names the elements and operations that it knows. */
#ifndef ZS_MEMORY_ELEMENT_H
#define ZS_MEMORY_ELEMENT_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Calls X(type, bytes, MPI's name). Pairs (value, then index) are packed: ZS_TYPE_DOUBLE_INT takes
 * 12 bytes, as it does in a slot.
 */
#define ZS_EACH_TYPE(X)                                                                            \
    X(ZS_TYPE_INT8, 1, "MPI_INT8_T")                                                               \
    X(ZS_TYPE_UINT8, 1, "MPI_UINT8_T")                                                             \
    X(ZS_TYPE_INT16, 2, "MPI_INT16_T")                                                             \
    X(ZS_TYPE_UINT16, 2, "MPI_UINT16_T")                                                           \
    X(ZS_TYPE_INT32, 4, "MPI_INT")                                                                 \
    X(ZS_TYPE_UINT32, 4, "MPI_UNSIGNED")                                                           \
    X(ZS_TYPE_INT64, 8, "MPI_INT64_T")                                                             \
    X(ZS_TYPE_UINT64, 8, "MPI_UINT64_T")                                                           \
    X(ZS_TYPE_FLOAT16, 2, "MPIX_ZSHARD_FLOAT16 or MPIX_C_FLOAT16") /* IEEE binary16 */             \
    X(ZS_TYPE_BFLOAT16, 2, "MPIX_ZSHARD_BFLOAT16")                                                 \
    X(ZS_TYPE_FLOAT, sizeof(float), "MPI_FLOAT")                                                   \
    X(ZS_TYPE_DOUBLE, sizeof(double), "MPI_DOUBLE")                                                \
    X(ZS_TYPE_LONG_DOUBLE, sizeof(long double), "MPI_LONG_DOUBLE")                                 \
    X(ZS_TYPE_QUAD, sizeof(zs_quad_t), "MPI_REAL16")                                               \
    X(ZS_TYPE_FLOAT16_COMPLEX, 4, "MPIX_C_SHORT_FLOAT_COMPLEX")                                    \
    X(ZS_TYPE_FLOAT_COMPLEX, 2 * sizeof(float), "MPI_C_FLOAT_COMPLEX")                             \
    X(ZS_TYPE_DOUBLE_COMPLEX, 2 * sizeof(double), "MPI_C_DOUBLE_COMPLEX")                          \
    X(ZS_TYPE_LONG_DOUBLE_COMPLEX, 2 * sizeof(long double), "MPI_C_LONG_DOUBLE_COMPLEX")           \
    X(ZS_TYPE_QUAD_COMPLEX, sizeof(zs_quad_complex_t), "MPI_COMPLEX32")                            \
    X(ZS_TYPE_SHORT_INT, sizeof(short) + sizeof(int), "MPI_SHORT_INT")                             \
    X(ZS_TYPE_INT_INT, 2 * sizeof(int), "MPI_2INT")                                                \
    X(ZS_TYPE_LONG_INT, sizeof(long) + sizeof(int), "MPI_LONG_INT")                                \
    X(ZS_TYPE_FLOAT_INT, sizeof(float) + sizeof(int), "MPI_FLOAT_INT")                             \
    X(ZS_TYPE_DOUBLE_INT, sizeof(double) + sizeof(int), "MPI_DOUBLE_INT")                          \
    X(ZS_TYPE_LONG_DOUBLE_INT, sizeof(long double) + sizeof(int), "MPI_LONG_DOUBLE_INT")           \
    X(ZS_TYPE_FLOAT_FLOAT, 2 * sizeof(float), "MPI_2REAL")                                         \
    X(ZS_TYPE_DOUBLE_DOUBLE, 2 * sizeof(double), "MPI_2DOUBLE_PRECISION")                          \
    X(ZS_TYPE_OTHER, 0, "another datatype") /* has no kernels */

#define ZS_TYPE_ENUMERATOR(type, bytes, name) type,
typedef enum { ZS_EACH_TYPE(ZS_TYPE_ENUMERATOR) ZS_TYPE_COUNT } zs_type_t;

typedef enum {
    ZS_OP_MAX,
    ZS_OP_MIN,
    ZS_OP_SUM,
    ZS_OP_PROD,
    ZS_OP_LAND,
    ZS_OP_LOR,
    ZS_OP_LXOR,
    ZS_OP_BAND,
    ZS_OP_BOR,
    ZS_OP_BXOR,
    ZS_OP_MAXLOC,
    ZS_OP_MINLOC,
    ZS_OP_AVG,  /* has the kernels of a sum, and a zs_scaled_fn */
    ZS_OP_USER, /* has no kernels */
    ZS_OP_COUNT
} zs_op_t;

static inline bool zs_type_is_integer(zs_type_t type)
{
    return type <= ZS_TYPE_UINT64;
}

/* Packed bytes of one element; 0 for ZS_TYPE_OTHER. */
size_t zs_type_size(zs_type_t type);

/* MPI's names, for messages: "MPI_FLOAT", "MPI_INT", "MPI_SUM", "a user operation". */
const char *zs_type_name(zs_type_t type);
const char *zs_op_name(zs_op_t op);

#endif
