/* MPI's predefined reductions, one element at a time, with no code in common with the kernels. */
#ifndef ZS_TEST_REFERENCE_H
#define ZS_TEST_REFERENCE_H

#include <stdbool.h>
#include <stdint.h>

#include "memory/element.h"

bool zs_reference_defines(zs_type_t type, zs_op_t op);

/* Elements rich in zeros, ties and overflow, but never NaN. A long double's padding is noise. */
void zs_reference_generate(zs_type_t type, uint64_t *seed, char *to, size_t count);

/* IEEE binary16 by its definition. Rounding is to the nearest, ties to even. */
float zs_reference_half_value(uint16_t half);
uint16_t zs_reference_nearest_half(float value);

/* What a zs_kernel_fn must give, into a separate output. */
void zs_reference_fold(zs_type_t type, zs_op_t op, char *out, const void *const *in, int inputs,
                       size_t count);

/* left = left op right, for one element that is not of half precision. */
void zs_reference_combine(zs_type_t type, zs_op_t op, char *left, const char *right);

#endif
