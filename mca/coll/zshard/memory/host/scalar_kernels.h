/*
 * memory/ copies and reduces bytes. These kernels gain little from vectors, so they exist once and
 * all instruction sets share them. They never use non-temporal stores.
 */
#ifndef ZS_MEMORY_HOST_SCALAR_KERNELS_H
#define ZS_MEMORY_HOST_SCALAR_KERNELS_H

#include "memory/memory.h"

/* Each list calls X(type, operation). */
#define ZS_LOCATING(X, type) X(type, MAXLOC) X(type, MINLOC)
#define ZS_COMPLEX_OPS(X, type) X(type, SUM) X(type, PROD)
#define ZS_REAL_OPS(X, type) X(type, MAX) X(type, MIN) ZS_COMPLEX_OPS(X, type)
#define ZS_EACH_SCALAR_KERNEL(X)                                                                   \
    ZS_REAL_OPS(X, LONG_DOUBLE)                                                                    \
    ZS_REAL_OPS(X, QUAD)                                                                           \
    X(FLOAT_COMPLEX, PROD)                                                                         \
    X(DOUBLE_COMPLEX, PROD)                                                                        \
    ZS_COMPLEX_OPS(X, LONG_DOUBLE_COMPLEX)                                                         \
    ZS_COMPLEX_OPS(X, QUAD_COMPLEX)                                                                \
    ZS_LOCATING(X, SHORT_INT)                                                                      \
    ZS_LOCATING(X, INT_INT)                                                                        \
    ZS_LOCATING(X, LONG_INT)                                                                       \
    ZS_LOCATING(X, FLOAT_INT)                                                                      \
    ZS_LOCATING(X, DOUBLE_INT)                                                                     \
    ZS_LOCATING(X, LONG_DOUBLE_INT)                                                                \
    ZS_LOCATING(X, FLOAT_FLOAT)                                                                    \
    ZS_LOCATING(X, DOUBLE_DOUBLE)

#define ZS_SCALAR_ENTRY(type, op) [ZS_TYPE_##type][ZS_OP_##op] = zs_scalar_##type##_##op,
#define ZS_DECLARE_SCALAR_KERNEL(type, op) zs_kernel_fn zs_scalar_##type##_##op;

ZS_EACH_SCALAR_KERNEL(ZS_DECLARE_SCALAR_KERNEL)
ZS_DECLARE_SCALAR_KERNEL(FLOAT16_COMPLEX, PROD)
zs_scaled_fn zs_scalar_partial_product_FLOAT16_COMPLEX;

/* Calls X(type). */
#define ZS_EACH_SCALAR_MEAN(X)                                                                     \
    X(INT8) X(UINT8) X(INT16) X(UINT16) X(INT32) X(UINT32) X(INT64) X(UINT64) X(LONG_DOUBLE) X(QUAD)

#define ZS_SCALAR_MEAN_ENTRY(type) [ZS_TYPE_##type] = zs_scalar_mean_##type,
#define ZS_DECLARE_SCALAR_MEAN(type) zs_scaled_fn zs_scalar_mean_##type;

ZS_EACH_SCALAR_MEAN(ZS_DECLARE_SCALAR_MEAN)

#endif
