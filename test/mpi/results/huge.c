/* Sizes and offsets past 32 bits. One buffer serves every call: a trial would need four. */
#include "test/mpi/harness/buffer.h"
#include "test/mpi/harness/call.h"
#include "test/mpi/harness/datatypes.h"

enum { WORDS = (1 << 29) + 4098, TAIL = 1000 };

/* Words that lie 4 GiB apart differ, so a wrapped offset shows. */
static void fill(uint64_t *words, int first, int count, uint64_t factor)
{
    for (int i = first; i < first + count; i++) {
        words[i] = factor * (uint64_t)i;
    }
}

static bool holds(const uint64_t *words, int first, int count, uint64_t factor)
{
    uint64_t difference = 0;

    for (int i = 0; i < count; i++) {
        difference |= words[i] ^ factor * (uint64_t)(first + i);
    }
    return difference == 0;
}

static void run(struct call call, enum kind kind, enum form form)
{
    call.kind = kind;
    call.form = form;
    CHECK(call_run(&call) == MPI_SUCCESS);
}

static uint64_t *allocate_words(size_t count)
{
    return memory_allocate(&(struct place){.kind = HOST}, count * sizeof(uint64_t));
}

/* For two ranks. Each call starts from what the one before left. */
CASE(huge, more_than_4_gib, NEEDS_PEERS | NEEDS_ZSHARD)
{
    uint64_t *words = allocate_words((size_t)WORDS + 1);
    struct call call = {
        .comm = MPI_COMM_WORLD,
        .send = MPI_IN_PLACE,
        .send_type = MPI_DATATYPE_NULL,
        .recv = words,
        .count = WORDS,
        .counts = (int[]){WORDS - TAIL, TAIL},
        .displacements = (int[]){0, WORDS - TAIL},
        .type = MPI_UINT64_T,
        .op = MPI_SUM,
    };

    words[WORDS] = (uint64_t)world_rank;
    fill(words, 0, WORDS, world_rank + 1);
    run(call, ALLREDUCE, BLOCKING);
    CHECK(holds(words, 0, WORDS, 3));

    call.count = WORDS / 2;
    run(call, REDUCE_SCATTER_BLOCK, NONBLOCKING);
    CHECK(holds(words, world_rank * call.count, call.count, 6));

    fill(words, call.displacements[world_rank], call.counts[world_rank], 7);
    run(call, ALLGATHERV, PERSISTENT);
    CHECK(holds(words, 0, WORDS, 7));

    /* The root's one element is itself larger than 4 GiB. */
    MPI_Datatype whole = type_contiguous(MPI_UINT64_T, WORDS);

    call.count = WORDS;
    if (world_rank == call.root) {
        fill(words, 0, WORDS, 9);
        call.count = 1;
        call.type = whole;
    }
    run(call, BCAST, BLOCKING);
    CHECK(holds(words, 0, WORDS, 9));

    CHECK(words[WORDS] == (uint64_t)world_rank);
    MPI_Type_free(&whole);
    memory_free(words);
}

/* One call only, since a test host's link is slow. */
CASE(huge_link, broadcast_of_more_than_4_gib, NEEDS_PEERS | NEEDS_ZSHARD)
{
    uint64_t *words = allocate_words(WORDS);

    if (world_rank == 0) {
        fill(words, 0, WORDS, 9);
    }
    run((struct call){.comm = MPI_COMM_WORLD, .recv = words, .count = WORDS, .type = MPI_UINT64_T},
        BCAST, BLOCKING);
    CHECK(holds(words, 0, WORDS, 9));
    memory_free(words);
}
