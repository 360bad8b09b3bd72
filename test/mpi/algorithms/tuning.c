/* Tuning parameters choose the path. Those that MPI_T changes hold for later communicators. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "test/mpi/harness/messages.h"
#include "test/mpi/harness/served.h"
#include "test/mpi/harness/trial.h"

static void write_eager_size(const char *value)
{
    MPI_T_cvar_handle handle;
    int index, count;

    CHECK(MPI_T_cvar_get_index("coll_zshard_eager_size", &index) == MPI_SUCCESS);
    CHECK(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) == MPI_SUCCESS);
    CHECK(MPI_T_cvar_write(handle, value) == MPI_SUCCESS);
    MPI_T_cvar_handle_free(&handle);
}

/* A post within the eager size takes none. */
static bool takes_a_bucket(MPI_Comm comm)
{
    trial_run((struct plan){.kind = BARRIER, .comm = comm});

    uint64_t before = counter_read(BUCKETS);
    trial_run(
        (struct plan){.kind = ALLGATHER, .form = NONBLOCKING, .comm = comm, .count = 4 * KIB});
    return counter_read(BUCKETS) > before;
}

CASE(retuned, communicators_take_the_least_value_at_their_making, NEEDS_PEERS | NEEDS_ZSHARD)
{
    MPI_Comm earlier, later, unlucky;

    MPI_Comm_dup(MPI_COMM_WORLD, &earlier);
    write_eager_size(world_rank == 1 ? "4K" : "1M");
    MPI_Comm_dup(MPI_COMM_WORLD, &later);
    write_eager_size("plenty");
    messages_begin();
    MPI_Comm_dup(MPI_COMM_WORLD, &unlucky);
    messages_end();
    CHECK_PRINTED(world_size, "coll_zshard_eager_size is \"plenty\"");
    write_eager_size("auto");

    CHECK(!takes_a_bucket(earlier));
    CHECK(takes_a_bucket(later));
    CHECK(!takes_a_bucket(unlucky));
    MPI_Comm_free(&earlier);
    MPI_Comm_free(&later);
    MPI_Comm_free(&unlucky);
}

/* For a job of two ranks. */
static void expect_swaps(uint64_t each)
{
    static const enum kind kinds[] = {ALLGATHER, REDUCE_SCATTER_BLOCK, ALLREDUCE};

    for (int i = 0; i < LENGTH(kinds); i++) {
        uint64_t before = counter_read(SWAPPED_CALLS);

        trial_run((struct plan){.kind = kinds[i], .count = 300 * KIB + 1});
        CHECK_THAT(counter_read(SWAPPED_CALLS) - before == each, "in %s", kind_names[kinds[i]]);
    }
}

CASE(swaps, by_default, NEEDS_ZSHARD)
{
    expect_swaps(1);
}

CASE(swaps, not_if_turned_off, NEEDS_ZSHARD)
{
    expect_swaps(0);
}

/* Two ranks add their inputs of ones, or gather them. */
static void swap_ones(enum kind kind, float *end, int inputs)
{
    float *output = allocate(2 * (size_t)inputs * sizeof *output);
    int count = kind == REDUCE_SCATTER_BLOCK ? inputs / 2 : inputs;
    int outputs = kind == ALLGATHER ? 2 * count : count;
    int wrong = 0;
    uint64_t before = counter_read(SWAPPED_CALLS);

    for (int i = 1; i <= inputs; i++) {
        end[-i] = 1;
    }
    CHECK(call_run(&(struct call){.kind = kind,
                                  .comm = MPI_COMM_WORLD,
                                  .send = end - inputs,
                                  .send_count = count,
                                  .send_type = MPI_FLOAT,
                                  .recv = output,
                                  .count = count,
                                  .type = MPI_FLOAT,
                                  .op = MPI_SUM}) == MPI_SUCCESS);
    for (int i = 0; i < outputs; i++) {
        wrong += output[i] != (kind == ALLGATHER ? 1.0F : 2.0F);
    }
    CHECK_THAT(wrong == 0 && counter_read(SWAPPED_CALLS) == before + 1, "in %s", kind_names[kind]);
    free(output);
}

/* A refill reads a lap ahead, and the last laps have nothing to read there. */
CASE(swaps, read_nothing_past_the_input, NEEDS_ZSHARD)
{
    const size_t room = 2 * (size_t)MIB;
    char *pages = mmap(NULL, 2 * room, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (pages == MAP_FAILED || mprotect(pages, room, PROT_READ | PROT_WRITE) != 0) {
        die("mmap");
    }
    float *end = (void *)(pages + room);
    for (int inputs = 40 * KIB + 2; inputs < 512 * KIB; inputs = 3 * inputs + 2) {
        swap_ones(ALLGATHER, end, inputs);
        swap_ones(REDUCE_SCATTER_BLOCK, end, inputs);
        swap_ones(ALLREDUCE, end, inputs);
    }
    munmap(pages, 2 * room);
}

/* The guard lets other calls read it meanwhile. */
CASE(swaps, read_but_never_write_a_shard_in_place, NEEDS_ZSHARD)
{
    const int count = MIB / (2 * (int)sizeof(int));
    int *pages =
        mmap(NULL, 2 * (size_t)MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t before = counter_read(SWAPPED_CALLS);
    MPI_Datatype spaced;
    int wrong = 0;

    if (pages == MAP_FAILED) {
        die("mmap");
    }
    int *own = pages + 2 * (size_t)count * world_rank;
    memset(own, 1 + world_rank, MIB);
    CHECK(mprotect(own, MIB, PROT_READ) == 0);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    CHECK(call_run(&(struct call){.kind = ALLGATHER,
                                  .comm = MPI_COMM_WORLD,
                                  .send = MPI_IN_PLACE,
                                  .recv = pages,
                                  .count = count,
                                  .type = spaced}) == MPI_SUCCESS);
    for (int i = 0; i < 4 * count; i += 2) {
        wrong += pages[i] != 0x01010101 * (1 + i / (2 * count));
    }
    CHECK(wrong == 0 && counter_read(SWAPPED_CALLS) == before + 1);
    MPI_Type_free(&spaced);
    munmap(pages, 2 * (size_t)MIB);
}
