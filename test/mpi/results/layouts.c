/* Ranks may describe the same bytes with any datatypes. MPI_Pack is the reference. */
#include "test/mpi/harness/datatypes.h"
#include "test/mpi/harness/footprint.h"
#include "test/mpi/harness/trial.h"

static const int counts[] = {1, 5, 90, 900};

/* Each rank draws its own two types, and one rank in turn passes the plain base. */
static void run_random_types(MPI_Datatype base, enum placement placement, int rounds)
{
    int base_bytes;

    MPI_Type_size(base, &base_bytes);
    for (int round = 0; round < rounds; round++) {
        int seed = ((round * MAX_RANKS + world_size) * MAX_RANKS + world_rank) * 8 + (int)placement;
        MPI_Datatype send_type = type_random(base, seed);
        MPI_Datatype type = type_random(base, seed + 4);
        struct plan plan = {
            .count = counts[round % LENGTH(counts)],
            .granule = RANDOM_TYPE_BASES * base_bytes,
            .type = round % (world_size + 1) == world_rank ? base : type,
            .send_type = send_type,
            .placement = placement,
            .seed = round,
        };

        trial_run_all(plan, MOVES);
        MPI_Type_free(&type);
        MPI_Type_free(&send_type);
    }
}

CASE(layouts, random_types_that_differ_between_ranks, ANYWHERE)
{
    MPI_Datatype base = type_char_double();

    run_random_types(MPI_INT, SEPARATE, 8);
    run_random_types(base, SEPARATE, 4);
    run_random_types(base, IN_PLACE, 4);
    run_random_types(MPI_SHORT, OWN_BLOCK, 4);
    MPI_Type_free(&base);
}

CASE(layouts, mpi_bottom, ANYWHERE)
{
    run_random_types(MPI_DOUBLE, ABSOLUTE, 4);
}

CASE(layouts, predefined_pairs_keep_their_holes, ANYWHERE)
{
    for (int i = 0; i < LENGTH(counts); i++) {
        trial_run_all((struct plan){.count = counts[i], .type = MPI_SHORT_INT}, MOVES);
        trial_run_all((struct plan){.count = counts[i], .type = MPI_DOUBLE_INT}, MOVES);
    }
}

/* Each element is contiguous, which tempts a copy of the whole array. */
CASE(layouts, padded_and_negative_extents, ANYWHERE)
{
    static const MPI_Aint extents[] = {16, -12, -16};

    for (int i = 0; i < LENGTH(extents); i++) {
        MPI_Datatype type = type_resize(type_contiguous(MPI_INT, 3), -4, extents[i]);

        trial_run_all((struct plan){.count = 2, .type = type}, MOVES);
        trial_run_all((struct plan){.count = 6007, .type = type}, MOVES);
        MPI_Type_free(&type);
    }
}

/* The blocks interleave: each rank's row becomes a column. */
CASE(layouts, gather_that_transposes, ANYWHERE)
{
    for (int rows = 3; rows < 100000; rows *= 100) {
        MPI_Datatype column;

        MPI_Type_vector(rows, 1, world_size, MPI_INT, &column);
        column = type_resize(column, 0, sizeof(int));
        trial_run_all((struct plan){.count = 1, .type = column, .send_type = MPI_INT},
                      1 << ALLGATHER);
        MPI_Type_free(&column);
    }
}

/* Three pieces of unlike lengths, which no stride joins. */
static MPI_Datatype type_record(void)
{
    MPI_Datatype type;

    MPI_Type_indexed(3, (int[]){1, 2, 3}, (int[]){0, 2, 5}, MPI_BYTE, &type);
    return type_resize(type, 0, 9);
}

static void run_on_array(MPI_Datatype array, int count, bool is_light)
{
    MPI_Type_commit(&array);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        struct plan plan = {.kind = kind, .count = count, .type = array};

        if (MOVES & 1U << kind) {
            trial_run(plan);
        }
    }

    /* What zshard keeps about a type goes with it. */
    struct footprint before = footprint_now();

    MPI_Type_free(&array);

    int64_t kept = -footprint_since(before).heap;

    CHECK_THAT(!is_light || kept < (int64_t)64 * KIB, "a type kept %lld bytes", (long long)kept);
}

CASE(layouts, array_of_structs_in_one_element_takes_no_memory_for_each, ANYWHERE)
{
    enum { RECORDS = 3000 };
    MPI_Datatype record = type_record();
    MPI_Datatype row = type_contiguous(record, RECORDS);
    MPI_Datatype array;

    run_on_array(type_contiguous(record, RECORDS), 2, true);
    run_on_array(type_contiguous(row, 2), 1, true);
    for (int count = 1; count <= 2; count++) {
        /* Ragged gathers have blocks of one or two. Between two, the stride breaks. */
        MPI_Type_vector(RECORDS, 1, -2, record, &array);
        run_on_array(array, count, count == 1);
        MPI_Type_vector(2, 1, 2, row, &array);
        run_on_array(array, count, false);
    }
    MPI_Type_free(&row);
    MPI_Type_free(&record);
}

/* The bindings drop some calls with a count of zero, so only some ranks reach the component. */
CASE(layouts, zero_count_against_an_empty_type, NEEDS_ZSHARD)
{
    static const enum kind kinds[] = {ALLGATHER, ALLGATHERV, BCAST};
    MPI_Datatype empty = type_contiguous(MPI_INT, 0);
    struct buffer buffer = buffer_create(MPI_INT, 2, 0);

    for (int turn = 0; turn < 2 * LENGTH(kinds) * FORMS; turn++) {
        int count = (world_rank + turn) % 2;
        int block_counts[MAX_RANKS];
        struct call call = {
            .kind = kinds[turn / 2 % LENGTH(kinds)],
            .form = turn / 2 / LENGTH(kinds),
            .comm = MPI_COMM_WORLD,
            .send = buffer_address(&buffer, 1),
            .send_count = count,
            .send_type = count ? empty : MPI_INT,
            .recv = buffer_address(&buffer, 0),
            .count = count,
            .counts = block_counts,
            .displacements = (int[MAX_RANKS]){0},
            .type = count ? empty : MPI_INT,
        };

        for (int rank = 0; rank < world_size; rank++) {
            block_counts[rank] = count;
        }
        CHECK(call_run(&call) == MPI_SUCCESS);
        CHECK(buffer_is_intact(&buffer));
        trial_run((struct plan){.kind = ALLREDUCE, .count = 3, .seed = turn});
    }
    buffer_free(&buffer);
    MPI_Type_free(&empty);
}
