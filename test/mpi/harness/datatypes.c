#include "datatypes.h"

enum { MAX_COPIES = 3 };

enum constructor { CONTIGUOUS, VECTOR, BACKWARDS, SHUFFLED, STRUCT, SUBARRAY, CONSTRUCTORS };

static MPI_Datatype committed(MPI_Datatype type)
{
    MPI_Type_commit(&type);
    return type;
}

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lower_bound;
    MPI_Aint extent;

    MPI_Type_get_extent(type, &lower_bound, &extent);
    return extent;
}

MPI_Datatype type_contiguous(MPI_Datatype base, int count)
{
    MPI_Datatype type;

    MPI_Type_contiguous(count, base, &type);
    return committed(type);
}

MPI_Datatype type_resize(MPI_Datatype old, MPI_Aint lower_bound, MPI_Aint extent)
{
    MPI_Datatype type;

    MPI_Type_create_resized(old, lower_bound, extent, &type);
    MPI_Type_free(&old);
    return committed(type);
}

MPI_Datatype type_strided(MPI_Datatype base, int count)
{
    MPI_Datatype type;

    MPI_Type_vector(count, 1, 2, base, &type);
    return type_resize(type, 0, extent_of(base) * 2 * count);
}

MPI_Datatype type_char_double(void)
{
    MPI_Datatype type;

    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, sizeof(double)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE}, &type);
    return committed(type);
}

/* Every constructor puts its copies at least one extent apart. */
static MPI_Datatype arrange(MPI_Datatype inner, int copies, uint64_t *seed)
{
    MPI_Aint stride = extent_of(inner) + random_below(seed, 3);
    MPI_Datatype inners[MAX_COPIES] = {inner, inner, inner};
    MPI_Aint offsets[MAX_COPIES] = {0};
    int ones[MAX_COPIES] = {1, 1, 1};
    int order[MAX_COPIES];
    MPI_Datatype type;

    random_order(random_next(seed), order, copies);
    for (int i = 0; i < copies; i++) {
        offsets[i] = (order[i] + 1) * stride;
    }
    switch (random_below(seed, CONSTRUCTORS)) {
    case CONTIGUOUS:
        MPI_Type_contiguous(copies, inner, &type);
        break;
    case VECTOR:
        MPI_Type_vector(copies, 1, 2, inner, &type);
        break;
    case BACKWARDS:
        MPI_Type_create_hvector(copies, 1, -stride, inner, &type);
        break;
    case SHUFFLED:
        MPI_Type_indexed(copies, ones, order, inner, &type);
        break;
    case STRUCT:
        MPI_Type_create_struct(copies, ones, offsets, inners, &type);
        break;
    default:
        MPI_Type_create_subarray(1, (int[]){copies + 1}, &copies, ones, MPI_ORDER_C, inner, &type);
        break;
    }
    return type;
}

MPI_Datatype type_random(MPI_Datatype base, uint64_t seed)
{
    static const int factors[] = {2, MAX_COPIES, 2};
    MPI_Datatype type = type_contiguous(base, 1);

    for (int level = 0; level < LENGTH(factors); level++) {
        MPI_Datatype inner = type;

        type = arrange(inner, random_below(&seed, 4) ? factors[level] : 1, &seed);
        MPI_Type_free(&inner);
        if (random_below(&seed, 3) == 0) {
            MPI_Aint lower_bound = random_below(&seed, 64) - 32;

            type = type_resize(type, lower_bound, extent_of(type) + random_below(&seed, 9));
        }
    }
    return committed(type);
}
