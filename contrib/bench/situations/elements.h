/* The element types of the situations, which all hold small whole numbers exactly. */
#ifndef ZS_BENCH_ELEMENTS_H
#define ZS_BENCH_ELEMENTS_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum { FLOAT, DOUBLE, INT32, FLOAT16, BFLOAT16, ELEMENTS } element_t;

typedef struct {
    size_t size;
    MPI_Datatype type;
    MPI_Op sum;
} element_kind_t;

/* Without zshard, half types are summed by an operation of the program's, as trainers do it. */
void elements_describe(element_kind_t kinds[ELEMENTS], bool is_served);

/* TO need not be aligned. */
void element_store(element_t element, char *to, int value);

#endif
