/*
 * memory/ copies and reduces bytes. This is Fortran's 16-byte real, which is IEEE binary128. On x86
 * a long double has the same size, and another format.
 */
#ifndef ZS_MEMORY_QUAD_H
#define ZS_MEMORY_QUAD_H

#include <float.h>

#if defined(__SIZEOF_FLOAT128__) && LDBL_MANT_DIG == 64
#define ZS_HAS_OWN_QUAD 1
typedef __float128 zs_quad_t;
typedef _Complex float __attribute__((mode(TC))) zs_quad_complex_t;
#else
#define ZS_HAS_OWN_QUAD 0
typedef long double zs_quad_t;
typedef long double _Complex zs_quad_complex_t;
#endif

#endif
