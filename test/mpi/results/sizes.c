/* Every collective, in every form, gives the reference's result at every size and placement. */
#include "test/mpi/harness/trial.h"

/* Bytes at which a call changes path: in a flag's cache line, in a slot, in chunks. */
static const int boundaries[] = {32, 96, 4 * KIB, 16 * KIB, 32 * KIB, 64 * KIB};

CASE(sizes, bytes_around_each_boundary, ANYWHERE)
{
    for (int i = 0; i < LENGTH(boundaries); i++) {
        for (int count = boundaries[i] - 1; count <= boundaries[i] + 1; count++) {
            trial_run_all((struct plan){.type = MPI_BYTE, .count = count}, MOVES);
        }
    }
}

/* A reduce-scatter may choose its path by its block or by its whole input. */
CASE(sizes, float_sums_around_each_boundary_fold_in_rank_order, ANYWHERE)
{
    for (int i = 0; i < LENGTH(boundaries); i++) {
        for (int step = 0; step <= 1; step++) {
            int count = boundaries[i] / (int)sizeof(float);
            struct plan plan = {.type = MPI_FLOAT, .count = count / world_size + step};

            trial_run_all(plan, REDUCTIONS | GATHERS);
            plan.count = count + step;
            trial_run_all(plan, count <= 4 * KIB ? REDUCTIONS : 1 << ALLREDUCE);
        }
    }
}

CASE(sizes, fewer_elements_than_ranks, ANYWHERE)
{
    for (int count = 0; count <= world_size + 1; count++) {
        trial_run_all((struct plan){.count = count, .seed = count}, ALL_KINDS);
    }
}

CASE(sizes, many_chunks, ANYWHERE)
{
    trial_run_all((struct plan){.type = MPI_BYTE, .count = 3 * MIB / world_size + 5}, MOVES);
    trial_run_all((struct plan){.type = MPI_DOUBLE, .count = MIB / 8 / world_size + 1}, REDUCTIONS);
}

static const int placement_counts[] = {1, 23, 1025, 20011};

CASE(placement, in_place, ANYWHERE)
{
    for (int i = 0; i < LENGTH(placement_counts); i++) {
        trial_run_all((struct plan){.count = placement_counts[i], .placement = IN_PLACE},
                      GATHERS | REDUCTIONS);
    }
}

CASE(placement, own_block_as_send_buffer, ANYWHERE)
{
    for (int i = 0; i < LENGTH(placement_counts); i++) {
        trial_run_all((struct plan){.count = placement_counts[i], .placement = OWN_BLOCK}, GATHERS);
    }
}

CASE(placement, unaligned_differently_on_each_rank, ANYWHERE)
{
    for (int i = 0; i < LENGTH(placement_counts); i++) {
        struct plan plan = {.count = placement_counts[i], .misalignment = 1 + i + 9 * world_rank};

        trial_run_all(plan, ALL_DATA);
    }
}

/* The seed decides which blocks are empty, short or full, and in what order they lie. */
CASE(placement, ragged_empty_and_shuffled_blocks, ANYWHERE)
{
    for (int seed = 0; seed < 12; seed++) {
        struct plan plan = {
            .count = placement_counts[seed % 3],
            .placement = seed % 2 ? IN_PLACE : SEPARATE,
            .seed = seed,
        };

        trial_run_all(plan, 1 << ALLGATHERV | 1 << REDUCE_SCATTER);
    }
}

/* One size that outgrows the staging memory, and is streamed. Too slow to run at every rank count.
 */
CASE(large, tensors_beyond_the_staging_memory, ANYWHERE)
{
    for (int kind = 0; kind < BARRIER; kind++) {
        int blocks = kind == ALLREDUCE || kind == BCAST ? 1 : world_size;

        for (int form = 0; form < PERSISTENT; form++) {
            trial_run((struct plan){
                .kind = kind,
                .form = form,
                .type = MPI_UINT64_T,
                .count = 20 * MIB / 8 / blocks + 3,
                .placement = (kind + form) % 2 ? IN_PLACE : SEPARATE,
                .misalignment = 8 * kind,
                .root = 1,
            });
        }
    }
}
