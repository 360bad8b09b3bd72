/* MPI's predefined datatypes and operations, with inputs and expected results. */
#ifndef TEST_ELEMENTS_H
#define TEST_ELEMENTS_H

#include "harness.h"
#include "test/support/reference.h"

enum operation {
    SUM,
    PROD,
    MAX,
    MIN,
    LAND,
    LOR,
    LXOR,
    BAND,
    BOR,
    BXOR,
    MAXLOC,
    MINLOC,
    /* User operations on the bytes of any datatype. */
    USER_COMMUTATIVE,
    USER_ORDERED,
    OPERATIONS
};

enum family { SIGNED, UNSIGNED, LOGICAL, REAL, COMPLEX, INTEGER_PAIR, REAL_INT_PAIR, REAL_PAIR };

struct element {
    const char *name;
    MPI_Datatype type;
    enum family family;
    size_t width; /* of one number: half a complex, or a pair's value */
};

extern const struct element elements[];
extern const int element_count;

/* NULL for a derived type. */
const struct element *element_of(MPI_Datatype type);

zs_type_t element_reference_type(const struct element *element);

const char *operation_name(enum operation operation);
bool operation_applies(enum operation operation, const struct element *element);

MPI_Op operation_create(enum operation operation);
void operation_free(enum operation operation, MPI_Op *op);

/* With no element these work on plain bytes, and only user operations apply. */
void elements_fill(const struct element *element, uint64_t seed, void *packed, size_t bytes);
void operation_fold(const struct element *element, enum operation operation, void *left,
                    const void *right, size_t bytes);

/* Zeroes the bytes of each long double that hold no value, so that results compare as bytes. */
void elements_clear_padding(const struct element *element, void *packed, size_t bytes);

#endif
