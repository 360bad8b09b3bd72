/* Every part is at most one extent wide, so copies that lie an extent apart never overlap. */
#include "shapes.h"
#include "datatypes.h"

#include <stdlib.h>

enum { DEEPEST = 3 };

struct bounds {
    MPI_Aint extent;
    MPI_Aint first_byte, width;
};

/* What a constructor is to arrange: `blocks` of `length` copies. */
struct grid {
    MPI_Datatype inner;
    int blocks, length;
};

static struct bounds bounds_of(MPI_Datatype type)
{
    struct bounds bounds;
    MPI_Aint lower_bound;

    MPI_Type_get_extent(type, &lower_bound, &bounds.extent);
    MPI_Type_get_true_extent(type, &bounds.first_byte, &bounds.width);
    return bounds;
}

int random_divisor(uint64_t *state, int number)
{
    int divisor = 1;

    for (int factor = 2; number > 1; factor++) {
        for (; number % factor == 0; number /= factor) {
            divisor *= random_below(state, 2) ? factor : 1;
        }
    }
    return divisor;
}

static int random_sign(uint64_t *seed)
{
    return random_below(seed, 3) ? 1 : -1;
}

static MPI_Datatype as_contiguous(struct grid grid, uint64_t *seed)
{
    MPI_Datatype block = type_contiguous(grid.inner, grid.length);
    MPI_Datatype type;

    if (grid.blocks == 1 && random_below(seed, 2)) {
        MPI_Type_dup(block, &type);
        MPI_Type_free(&block);
        return type;
    }
    MPI_Type_free(&block);
    return type_contiguous(grid.inner, grid.blocks * grid.length);
}

static MPI_Datatype as_vector(struct grid grid, uint64_t *seed)
{
    MPI_Aint extent = labs(bounds_of(grid.inner).extent);
    int stride = grid.length + random_below(seed, 2);
    int sign = random_sign(seed);
    MPI_Datatype type;

    if (random_below(seed, 2)) {
        MPI_Type_vector(grid.blocks, grid.length, sign * stride, grid.inner, &type);
    } else {
        MPI_Type_create_hvector(grid.blocks, grid.length,
                                sign * (stride * extent + random_below(seed, 3)), grid.inner,
                                &type);
    }
    return type;
}

/* Ragged blocks, some of them empty, in any order and on both sides of the origin. */
static MPI_Datatype as_indexed(struct grid grid, uint64_t *seed)
{
    int *numbers = allocate(3 * sizeof(int) * (size_t)grid.blocks);
    int *order = numbers;
    int *lengths = order + grid.blocks;
    int *places = lengths + grid.blocks;
    MPI_Aint *offsets = allocate(sizeof(MPI_Aint) * (size_t)grid.blocks);
    int variant = random_below(seed, 4);
    int place = -random_below(seed, 5);
    MPI_Datatype type;

    random_order(random_next(seed), order, grid.blocks);
    for (int i = 0; i < grid.blocks; i++) {
        int moved = i > 0 && variant < 2 ? random_below(seed, grid.length + 1) : 0;

        lengths[i] = grid.length - moved;
        lengths[i > 0 ? i - 1 : 0] += moved;
    }
    for (int i = 0; i < grid.blocks; i++) {
        places[order[i]] = place;
        offsets[order[i]] = place * bounds_of(grid.inner).extent;
        place += lengths[order[i]] + (random_below(seed, 3) == 0);
    }
    if (variant == 0) {
        MPI_Type_indexed(grid.blocks, lengths, places, grid.inner, &type);
    } else if (variant == 1) {
        MPI_Type_create_hindexed(grid.blocks, lengths, offsets, grid.inner, &type);
    } else if (variant == 2) {
        MPI_Type_create_indexed_block(grid.blocks, grid.length, places, grid.inner, &type);
    } else {
        MPI_Type_create_hindexed_block(grid.blocks, grid.length, offsets, grid.inner, &type);
    }
    free(offsets);
    free(numbers);
    return type;
}

static MPI_Datatype as_array_part(struct grid grid, uint64_t *seed)
{
    int order = random_below(seed, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int margin = random_below(seed, 2);
    MPI_Datatype type;

    if (random_below(seed, 2)) {
        MPI_Type_create_subarray(2, (int[]){grid.blocks + margin, grid.length + 1},
                                 (int[]){grid.blocks, grid.length}, (int[]){margin, 1 - margin},
                                 order, grid.inner, &type);
    } else {
        MPI_Type_create_darray(2, margin, 2, (int[]){2 * grid.blocks, grid.length},
                               (int[]){MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_NONE},
                               (int[]){1, MPI_DISTRIBUTE_DFLT_DARG}, (int[]){2, 1}, order,
                               grid.inner, &type);
    }
    return type;
}

/* The blocks are a matrix's columns, and so interleave. */
static MPI_Datatype as_transposed(struct grid grid, uint64_t *seed)
{
    MPI_Datatype column;

    MPI_Type_vector(grid.length, 1, grid.blocks + random_below(seed, 2), grid.inner, &column);
    column = type_resize(column, 0, bounds_of(grid.inner).extent);

    MPI_Datatype type = type_contiguous(column, grid.blocks);

    MPI_Type_free(&column);
    return type;
}

/* Two unlike parts in either order, around a member of no elements. Frees them. */
static MPI_Datatype join(MPI_Datatype first, MPI_Datatype second, uint64_t *seed)
{
    struct bounds a = bounds_of(first);
    struct bounds b = bounds_of(second);
    MPI_Aint gap = random_below(seed, 2) ? 0 : random_below(seed, 9);
    MPI_Aint place = random_below(seed, 2) ? a.width + gap : -b.width - gap;
    MPI_Datatype type;

    MPI_Type_create_struct(3, (int[]){1, 0, 1},
                           (MPI_Aint[]){-a.first_byte, 0, place - b.first_byte},
                           (MPI_Datatype[]){first, MPI_CHAR, second}, &type);
    MPI_Type_free(&first);
    MPI_Type_free(&second);
    return type;
}

static MPI_Datatype bound(MPI_Datatype type, uint64_t *seed)
{
    struct bounds bounds = bounds_of(type);

    if (random_below(seed, 3) > 0 && labs(bounds.extent) >= bounds.width) {
        return type;
    }

    MPI_Aint lower_bound = random_below(seed, 2) ? bounds.first_byte : random_below(seed, 64) - 32;
    MPI_Aint padding = random_below(seed, 2) ? 0 : random_below(seed, 9);

    return type_resize(type, lower_bound, random_sign(seed) * (bounds.width + padding));
}

/* NOLINTNEXTLINE(misc-no-recursion): DEEPEST bounds it */
static MPI_Datatype build(MPI_Datatype base, int bases, int depth, uint64_t *seed)
{
    static MPI_Datatype (*const constructors[])(struct grid, uint64_t *) = {
        as_contiguous, as_vector, as_vector, as_indexed, as_indexed, as_array_part, as_transposed};

    if (depth == 0) {
        return bound(type_contiguous(base, bases), seed);
    }
    if (bases > 1 && random_below(seed, 4) == 0) {
        int some = 1 + random_below(seed, bases - 1);
        MPI_Datatype first = build(base, some, depth - 1, seed);
        MPI_Datatype second = build(base, bases - some, depth - 1, seed);

        return bound(join(first, second, seed), seed);
    }

    struct grid grid = {.blocks = random_divisor(seed, bases)};

    grid.length = random_divisor(seed, bases / grid.blocks);
    grid.inner = build(base, bases / grid.blocks / grid.length, depth - 1, seed);

    int choice = random_below(seed, LENGTH(constructors));
    MPI_Datatype type = constructors[choice](grid, seed);

    MPI_Type_free(&grid.inner);
    return bound(type, seed);
}

MPI_Datatype shape_random(MPI_Datatype base, int bases, uint64_t seed)
{
    int depth = random_below(&seed, DEEPEST + 1);
    MPI_Datatype type = build(base, bases, depth, &seed);

    MPI_Type_commit(&type);
    return type;
}

MPI_Datatype shape_random_forwards(MPI_Datatype base, int bases, uint64_t seed)
{
    MPI_Datatype type = shape_random(base, bases, seed);
    struct bounds bounds = bounds_of(type);

    return bounds.extent < 0 ? type_resize(type, bounds.first_byte, -bounds.extent) : type;
}
