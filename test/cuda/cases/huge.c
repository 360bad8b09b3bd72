/* Sizes and offsets past 32 bits. Only a few windows of each buffer are written and checked. */
#include "../harness/watch.h"

enum { WINDOW = 4099, WORDS_IN_4_GIB = 1 << 29 };

/* Words that lie 4 GiB apart differ, so a wrapped offset shows. */
static void fill_window(uint64_t *words, size_t first, uint64_t factor)
{
    uint64_t values[WINDOW];

    for (size_t i = 0; i < WINDOW; i++) {
        values[i] = factor * (first + i);
    }
    memory_write(words + first, values, sizeof(values));
}

static void check_window(const uint64_t *words, size_t first, uint64_t factor)
{
    uint64_t values[WINDOW];
    int wrong = 0;

    memory_read(values, words + first, sizeof(values));
    for (size_t i = 0; i < WINDOW; i++) {
        wrong += values[i] != factor * (first + i);
    }
    CHECK_THAT(wrong == 0, "%d words from %zu on are wrong", wrong, first);
}

static void run_on_devices(struct call call)
{
    struct path_mark mark = path_begin(ON_DEVICES);

    call.comm = MPI_COMM_WORLD;
    CHECK(call_run(&call) == MPI_SUCCESS);
    path_end(mark, 1, kind_names[call.kind]);
}

static const size_t windows[] = {0, WORDS_IN_4_GIB};

static uint64_t *allocate_windows(void)
{
    return memory_allocate(&on_own_device, (windows[1] + WINDOW) * sizeof(uint64_t));
}

CASE(far, blocks_and_runs_that_lie_4_gib_apart, ON_GPUS)
{
    uint64_t *words = allocate_windows();
    MPI_Datatype both;

    for (int i = 0; i < LENGTH(windows); i++) {
        fill_window(words, windows[i], (uint64_t)world_rank + 1);
    }
    run_on_devices((struct call){.kind = ALLGATHERV,
                                 .send = MPI_IN_PLACE,
                                 .send_type = MPI_DATATYPE_NULL,
                                 .recv = words,
                                 .counts = (int[MAX_RANKS]){WINDOW, WINDOW},
                                 .displacements = (int[MAX_RANKS]){0, WORDS_IN_4_GIB},
                                 .type = MPI_UINT64_T});
    for (int i = 0; i < LENGTH(windows); i++) {
        check_window(words, windows[i], (uint64_t)i + 1);
        fill_window(words, windows[i], (uint64_t)world_rank + 7);
    }

    MPI_Type_vector(2, WINDOW, WORDS_IN_4_GIB, MPI_UINT64_T, &both);
    MPI_Type_commit(&both);
    run_on_devices(
        (struct call){.kind = BCAST, .form = NONBLOCKING, .recv = words, .count = 1, .type = both});
    for (int i = 0; i < LENGTH(windows); i++) {
        check_window(words, windows[i], 7);
    }
    MPI_Type_free(&both);
    memory_free(words);
}

/* For two ranks. */
CASE(device_huge, more_than_4_gib, ON_GPUS)
{
    uint64_t *words = allocate_windows();

    for (int i = 0; i < LENGTH(windows); i++) {
        fill_window(words, windows[i], (uint64_t)world_rank + 1);
    }
    run_on_devices((struct call){.kind = ALLREDUCE,
                                 .send = MPI_IN_PLACE,
                                 .recv = words,
                                 .count = WORDS_IN_4_GIB + WINDOW,
                                 .type = MPI_UINT64_T,
                                 .op = MPI_SUM});
    for (int i = 0; i < LENGTH(windows); i++) {
        check_window(words, windows[i], 3);
    }
    memory_free(words);
}
