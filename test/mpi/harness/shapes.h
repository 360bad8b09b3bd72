/* Random datatypes of a given signature, from every constructor that MPI has. */
#ifndef TEST_SHAPES_H
#define TEST_SHAPES_H

#include "harness.h"

/*
 * A committed type of so many bases, for the caller to free. It may have holes, empty and
 * interleaved parts, and negative strides, bounds and extents. No two elements overlap.
 */
MPI_Datatype shape_random(MPI_Datatype base, int bases, uint64_t seed);

/* The same, with an extent that is positive. */
MPI_Datatype shape_random_forwards(MPI_Datatype base, int bases, uint64_t seed);

/* Any divisor of the number. */
int random_divisor(uint64_t *state, int number);

#endif
