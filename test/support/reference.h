/*
 * MPI's predefined reductions, one element at a time, for every kind of test. It takes only names
 * from the product, and links with none of it. Nor does it use Open MPI's kernels, which saturate
 * narrow sums and compare MPI_UNSIGNED_LONG as signed.
 */
#ifndef ZS_TEST_REFERENCE_H
#define ZS_TEST_REFERENCE_H

#include <stdbool.h>
#include <stdint.h>

#include "memory/element.h"
#include "memory/scale.h"

bool zs_reference_defines(zs_type_t type, zs_op_t op);

/* Elements rich in zeros, ties and overflow, but never NaN. A long double's padding is noise. */
void zs_reference_generate(zs_type_t type, uint64_t *seed, char *to, size_t count);
/* Of a pair, the value. False if the type has no NaN. */
bool zs_reference_make_nan(zs_type_t type, char *element);
/* For a real, or a complex number's real part. The sign is 1 or -1. */
void zs_reference_make_largest(zs_type_t type, int sign, char *element);
bool zs_reference_is_finite(zs_type_t type, const char *element);

/* The 16-bit reals by their definitions. Rounding is to the nearest, ties to even. */
float zs_reference_half_value(zs_type_t type, uint16_t half);
uint16_t zs_reference_nearest_half(zs_type_t type, double value);

/* What a zs_kernel_fn must give, into a separate output. */
void zs_reference_fold(zs_type_t type, zs_op_t op, char *out, const void *const *in, int inputs,
                       size_t count);
/* And a zs_scaled_fn without partial sums, whose divisor is at least the number of inputs. */
void zs_reference_mean(zs_type_t type, char *out, const void *const *in, int inputs, size_t count,
                       zs_scale_t scale);

/* left = left op right, for elements that are not of half precision. */
void zs_reference_accumulate(zs_type_t type, zs_op_t op, void *left, const void *right,
                             size_t bytes);

#endif
