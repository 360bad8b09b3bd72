/* Derived datatypes for the tests. Each is committed, and the caller frees it. */
#ifndef TEST_DATATYPES_H
#define TEST_DATATYPES_H

#include "harness.h"

/* A random type holds a number of its base type that divides this. */
enum { RANDOM_TYPE_BASES = 12 };

/* Nested constructors over the base, with holes, negative strides and moved bounds. No two of its
 * elements overlap, so it can receive. */
MPI_Datatype type_random(MPI_Datatype base, uint64_t seed);

/* struct { char; double; }, which has a hole. */
MPI_Datatype type_char_double(void);

/* count bases, each followed by a hole of its own size. */
MPI_Datatype type_strided(MPI_Datatype base, int count);

MPI_Datatype type_contiguous(MPI_Datatype base, int count);

/* Frees the old type. */
MPI_Datatype type_resize(MPI_Datatype old, MPI_Aint lower_bound, MPI_Aint extent);

#endif
