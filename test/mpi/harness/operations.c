/* The operations: their MPI handles, and what they must give. */
#include "elements.h"

#include <stdlib.h>

enum {
    INTEGERS = 1 << SIGNED | 1 << UNSIGNED,
    ORDERED = INTEGERS | 1 << REAL,
    NUMBERS = ORDERED | 1 << COMPLEX,
    TRUTHS = INTEGERS | 1 << LOGICAL,
    PAIRS = 1 << INTEGER_PAIR | 1 << REAL_INT_PAIR | 1 << REAL_PAIR
};

#define PREDEFINED(name, families) [name] = {"MPI_" #name, MPI_##name, families, ZS_OP_##name}

static const struct {
    const char *name;
    MPI_Op op;
    unsigned families;
    zs_op_t in_reference;
} operations[OPERATIONS] = {
    PREDEFINED(SUM, NUMBERS),
    PREDEFINED(PROD, NUMBERS),
    PREDEFINED(MAX, ORDERED),
    PREDEFINED(MIN, ORDERED),
    PREDEFINED(LAND, TRUTHS),
    PREDEFINED(LOR, TRUTHS),
    PREDEFINED(LXOR, TRUTHS),
    PREDEFINED(BAND, INTEGERS),
    PREDEFINED(BOR, INTEGERS),
    PREDEFINED(BXOR, INTEGERS),
    PREDEFINED(MAXLOC, PAIRS),
    PREDEFINED(MINLOC, PAIRS),
    [USER_COMMUTATIVE] = {"a commutative user operation", MPI_OP_NULL, 0, ZS_OP_USER},
    [USER_ORDERED] = {"a non-commutative user operation", MPI_OP_NULL, 0, ZS_OP_USER},
};

const char *operation_name(enum operation operation)
{
    return operations[operation].name;
}

/* The bindings refuse a few pairs within these families, before any component sees them. */
bool operation_applies(enum operation operation, const struct element *element)
{
    long double in[2] = {0};
    long double inout[2] = {0};

    if ((operations[operation].families & 1U << element->family) == 0) {
        return false;
    }
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);

    int error = MPI_Reduce_local(in, inout, 1, element->type, operations[operation].op);

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
    return error == MPI_SUCCESS;
}

/* A byte is the map x -> scale * x + shift (mod 16), with an odd scale so that no rank's part is
 * lost. Composing maps is associative, as MPI requires, but not commutative. */
static unsigned char compose(unsigned left, unsigned right)
{
    unsigned scale = left >> 4 | 1;

    return (unsigned char)(scale * (right >> 4 | 1) << 4 | ((scale * right + left) & 0xf));
}

void operation_fold(const struct element *element, enum operation operation, void *left,
                    const void *right, size_t bytes)
{
    unsigned char *a = left;
    const unsigned char *b = right;

    if (element != NULL) {
        zs_reference_accumulate(element_reference_type(element), operations[operation].in_reference,
                                left, right, bytes);
    } else if (operation == USER_ORDERED) {
        for (size_t at = 0; at < bytes; at++) {
            a[at] = compose(a[at], b[at]);
        }
    } else {
        for (size_t at = 0; at < bytes; at++) {
            a[at] += b[at];
        }
    }
}

/* Packing lets one function serve every datatype, and faults if a pointer is off by its bound. */
static void apply(enum operation operation, void *in, void *inout, int count, MPI_Datatype type)
{
    int size;
    int packed = 0;
    int unpacked = 0;

    MPI_Type_size(type, &size);

    int bytes = count * size;
    unsigned char *both = allocate(2 * (size_t)bytes);

    MPI_Pack(in, count, type, both, 2 * bytes, &packed, MPI_COMM_SELF);
    MPI_Pack(inout, count, type, both, 2 * bytes, &packed, MPI_COMM_SELF);
    operation_fold(NULL, operation, both, both + bytes, (size_t)bytes);
    MPI_Unpack(both, bytes, &unpacked, inout, count, type, MPI_COMM_SELF);
    free(both);
}

/* NOLINTBEGIN(readability-non-const-parameter): MPI_User_function fixes the types */
static void apply_commutative(void *in, void *inout, int *count, MPI_Datatype *type)
{
    apply(USER_COMMUTATIVE, in, inout, *count, *type);
}

static void apply_ordered(void *in, void *inout, int *count, MPI_Datatype *type)
{
    apply(USER_ORDERED, in, inout, *count, *type);
}
/* NOLINTEND(readability-non-const-parameter) */

MPI_Op operation_create(enum operation operation)
{
    MPI_Op op = operations[operation].op;
    bool commutes = operation == USER_COMMUTATIVE;

    if (op == MPI_OP_NULL) {
        MPI_Op_create(commutes ? apply_commutative : apply_ordered, commutes, &op);
    }
    return op;
}

void operation_free(enum operation operation, MPI_Op *op)
{
    if (*op != operations[operation].op) {
        MPI_Op_free(op);
    }
}
