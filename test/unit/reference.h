/* MPI's predefined reductions, one element at a time, with no code in common with the kernels. */
#ifndef ZS_TEST_REFERENCE_H
#define ZS_TEST_REFERENCE_H

#include <stdbool.h>
#include <stdint.h>

#include "memory/element.h"

bool zs_reference_defines(zs_type_t type, zs_op_t op);

/* Elements rich in zeros, ties and overflow, but never NaN. A long double's padding is noise. */
void zs_reference_generate(zs_type_t type, uint64_t *seed, char *to, size_t count);

/* left = left op right, for one element. */
void zs_reference_combine(zs_type_t type, zs_op_t op, char *left, const char *right);

#endif
