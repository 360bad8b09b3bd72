/* Every operation on every type that it takes. */
#include "test/mpi/harness/call.h"
#include "test/mpi/harness/datatypes.h"
#include "test/mpi/harness/trial.h"

static bool stock_is_wrong(enum operation operation, const struct element *element)
{
    return (operation == MAX || operation == MIN) &&
           (element->type == MPI_UNSIGNED_LONG || element->type == MPI_OFFSET);
}

/* Returns how many pairs ran. Kinds, forms and placements take turns, since they share kernels. */
static int run_each_pair(int count)
{
    static const enum kind kinds[] = {ALLREDUCE, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER};
    int pairs = 0;

    for (int i = 0; i < element_count; i++) {
        for (int operation = 0; operation < USER_COMMUTATIVE; operation++) {
            if (!operation_applies(operation, &elements[i]) ||
                (on_stock && stock_is_wrong(operation, &elements[i]))) {
                continue;
            }

            int turn = pairs++ + count + world_size;

            trial_run((struct plan){
                .kind = kinds[turn % LENGTH(kinds)],
                .form = turn / LENGTH(kinds) % FORMS,
                .count = count,
                .type = elements[i].type,
                .operation = operation,
                .placement = turn % 2 ? IN_PLACE : SEPARATE,
                /* Stock's kernels need their elements aligned. */
                .misalignment = on_stock ? 0 : turn % 5,
                .seed = turn,
            });
        }
    }
    return pairs;
}

/* One element, a partial vector, and whole vectors with a tail. */
CASE(operations, every_predefined_operation_and_type, ANYWHERE)
{
    static const int counts[] = {1, 5, 64 * 5 + 19};

    for (int i = 0; i < LENGTH(counts); i++) {
        CHECK(run_each_pair(counts[i]) > 250);
    }
}

#ifdef MPI_REAL16
/* Open MPI itself gives Fortran's quads for these sizes, and only where it has them. */
CASE(operations, types_matched_by_size_hold_long_doubles, NEEDS_ZSHARD)
{
    for (int parts = 1; parts <= 2; parts++) {
        long double numbers[] = {world_rank + 1, -0.5L};
        struct call call = {.kind = ALLREDUCE,
                            .comm = MPI_COMM_WORLD,
                            .send = MPI_IN_PLACE,
                            .recv = numbers,
                            .count = 2 / parts,
                            .op = MPI_SUM};

        CHECK(MPI_Type_match_size(parts == 1 ? MPI_TYPECLASS_REAL : MPI_TYPECLASS_COMPLEX,
                                  parts * (int)sizeof *numbers, &call.type) == MPI_SUCCESS);
        CHECK(call_run(&call) == MPI_SUCCESS);
        CHECK(2 * numbers[0] == world_size * (world_size + 1) && 2 * numbers[1] == -world_size);
    }
}
#endif

/* Chunks are cut in bytes, and a pair of 6, 12 or 20 bytes divides no power of two. */
CASE(operations, wide_elements_across_chunks, ANYWHERE)
{
    enum { PAIRS = 3 };
    MPI_Datatype pairs[PAIRS] = {MPI_SHORT_INT, MPI_DOUBLE_INT, MPI_LONG_DOUBLE_INT};
    struct plan plan = {.count = 12007 / world_size, .operation = MINLOC};

    for (int i = 0; i < PAIRS; i++) {
        plan.type = pairs[i];
        trial_run_all(plan, REDUCTIONS);
    }
    plan.type = MPI_C_LONG_DOUBLE_COMPLEX;
    plan.operation = SUM;
    trial_run_all(plan, REDUCTIONS);
}

CASE(operations, user_operations_apply_in_rank_order, ANYWHERE)
{
    static const int counts[] = {1, 25, 1025, 20011};

    for (int i = 0; i < LENGTH(counts); i++) {
        struct plan plan = {.count = counts[i], .operation = USER_ORDERED};

        trial_run_all(plan, REDUCTIONS);
        plan.placement = IN_PLACE;
        plan.operation = i % 2 ? USER_ORDERED : USER_COMMUTATIVE;
        trial_run_all(plan, REDUCTIONS);
    }
}

CASE(operations, user_operations_on_random_types, ANYWHERE)
{
    static const int counts[] = {1, 7, 700};
    static const enum placement placements[] = {SEPARATE, IN_PLACE, SEPARATE, ABSOLUTE};
    MPI_Datatype base = type_char_double();

    for (int seed = 0; seed < 12; seed++) {
        struct plan plan = {
            .count = counts[seed % LENGTH(counts)] / world_size + 1,
            .type = type_random(seed % 2 ? base : MPI_INT, seed + 100 * world_size),
            .operation = USER_ORDERED,
            .placement = placements[seed % LENGTH(placements)],
            .seed = seed,
        };

        trial_run_all(plan, REDUCTIONS);
        MPI_Type_free(&plan.type);
    }
    MPI_Type_free(&base);
}

/* A user operation needs whole elements, and these fit in no chunk. */
CASE(large, user_operations_on_megabyte_elements, ANYWHERE)
{
    MPI_Datatype run = type_contiguous(MPI_INT, KIB + 1);
    MPI_Datatype types[2] = {type_contiguous(run, 256), type_strided(run, 256)};

    for (int i = 0; i < 2; i++) {
        struct plan plan = {
            .count = 2 - i,
            .type = types[i],
            .operation = USER_ORDERED,
            .placement = i ? IN_PLACE : SEPARATE,
        };

        trial_run_all(plan, REDUCTIONS);
        MPI_Type_free(&types[i]);
    }
    MPI_Type_free(&run);
}
