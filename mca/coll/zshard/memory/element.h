/* memory/ copies and reduces bytes. This file names the elements and operations that it knows. */
#ifndef ZS_MEMORY_ELEMENT_H
#define ZS_MEMORY_ELEMENT_H

#include <stdbool.h>
#include <stddef.h>

/* Pairs (value, then index) are packed: ZS_TYPE_DOUBLE_INT takes 12 bytes, as it does in a slot. */
typedef enum {
    ZS_TYPE_INT8,
    ZS_TYPE_UINT8,
    ZS_TYPE_INT16,
    ZS_TYPE_UINT16,
    ZS_TYPE_INT32,
    ZS_TYPE_UINT32,
    ZS_TYPE_INT64,
    ZS_TYPE_UINT64,
    ZS_TYPE_FLOAT16, /* IEEE binary16 */
    ZS_TYPE_BFLOAT16,
    ZS_TYPE_FLOAT,
    ZS_TYPE_DOUBLE,
    ZS_TYPE_LONG_DOUBLE,
    ZS_TYPE_QUAD,
    ZS_TYPE_FLOAT16_COMPLEX,
    ZS_TYPE_FLOAT_COMPLEX,
    ZS_TYPE_DOUBLE_COMPLEX,
    ZS_TYPE_LONG_DOUBLE_COMPLEX,
    ZS_TYPE_QUAD_COMPLEX,
    ZS_TYPE_SHORT_INT,
    ZS_TYPE_INT_INT,
    ZS_TYPE_LONG_INT,
    ZS_TYPE_FLOAT_INT,
    ZS_TYPE_DOUBLE_INT,
    ZS_TYPE_LONG_DOUBLE_INT,
    ZS_TYPE_FLOAT_FLOAT,
    ZS_TYPE_DOUBLE_DOUBLE,
    ZS_TYPE_OTHER, /* has no kernels */
    ZS_TYPE_COUNT
} zs_type_t;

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
    ZS_OP_AVG,  /* has the kernels of a sum, and a zs_mean_fn */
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
