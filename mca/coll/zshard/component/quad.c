#include "component/quad.h"

#include <string.h>

#include "memory/order.h"

#if ZS_HAS_OWN_QUAD
typedef __float128 real_t;
typedef _Complex float __attribute__((mode(TC))) complex_t;
#else
typedef long double real_t;
typedef long double _Complex complex_t;
#endif

static real_t combine_real(zs_op_t op, real_t a, real_t b)
{
    switch (op) {
    case ZS_OP_MAX:
        return ZS_MAX_IS_LEFT(a, b) ? a : b;
    case ZS_OP_MIN:
        return ZS_MIN_IS_LEFT(a, b) ? a : b;
    case ZS_OP_SUM:
        return a + b;
    default:
        return a * b;
    }
}

static complex_t combine_complex(zs_op_t op, complex_t a, complex_t b)
{
    return op == ZS_OP_SUM ? a + b : a * b;
}

/* Through copies, since the buffers need not be aligned. */
#define REDUCE(kind)                                                                               \
    for (size_t at = 0; at < count * sizeof(kind##_t); at += sizeof(kind##_t)) {                   \
        kind##_t a;                                                                                \
        kind##_t b;                                                                                \
        memcpy(&a, (const char *)left + at, sizeof a);                                             \
        memcpy(&b, (char *)right + at, sizeof b);                                                  \
        b = combine_##kind(op, a, b);                                                              \
        memcpy((char *)right + at, &b, sizeof b);                                                  \
    }

void zs_quad_reduce(const void *type, zs_op_t op, const void *left, void *right, size_t count)
{
    if (type == &ompi_mpi_real16) {
        REDUCE(real)
    } else {
        REDUCE(complex)
    }
}

void zs_quad_divide(const void *type, void *totals, size_t count, int divisor)
{
    size_t parts = type == &ompi_mpi_real16 ? count : 2 * count;

    for (size_t at = 0; at < parts * sizeof(real_t); at += sizeof(real_t)) {
        real_t part;
        memcpy(&part, (char *)totals + at, sizeof part);
        part /= divisor;
        memcpy((char *)totals + at, &part, sizeof part);
    }
}
