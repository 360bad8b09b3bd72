/*
 * component/ is Open MPI's side. Fortran's 16-byte real is IEEE binary128, but Open MPI takes it
 * for the long double of the same size, which on x86 is another format. So it is reduced here.
 */
#ifndef ZS_COMPONENT_QUAD_H
#define ZS_COMPONENT_QUAD_H

#include "component/versions.h"

#include <float.h>

#include "memory/element.h"

#if defined(__SIZEOF_FLOAT128__) && LDBL_MANT_DIG == 64
#define ZS_HAS_OWN_QUAD 1
#else
#define ZS_HAS_OWN_QUAD 0
#endif

static inline bool zs_is_quad(const void *type)
{
    return ZS_HAS_OWN_QUAD && (type == &ompi_mpi_real16 || type == &ompi_mpi_complex32);
}

static inline bool zs_quad_takes(const void *type, zs_op_t op)
{
    return op == ZS_OP_SUM || op == ZS_OP_PROD ||
           (type == &ompi_mpi_real16 && (op == ZS_OP_MAX || op == ZS_OP_MIN));
}

/* Leaves `left op right` in `right`. The operation is one that MPI defines for the type. */
void zs_quad_reduce(const void *type, zs_op_t op, const void *left, void *right, size_t count);
void zs_quad_divide(const void *type, void *totals, size_t count, int divisor);

#endif
