/*
 * Lists of tensors. Inputs and outputs each lie in one arena, in a seeded order and with gaps, and
 * the whole of the outputs' arena is compared with a serial model.
 */
#include "test/mpi/harness/elements.h"
#include "test/mpi/harness/memory.h"
#include "test/mpi/harness/served.h"

#include <stdlib.h>
#include <string.h>

#include "api/zshard.h"

enum { JUNK = 0x5a };

enum placing { APART, ALL_IN_PLACE, SOME_IN_PLACE, OWN_SHARD, PLACINGS };

struct recipe {
    enum kind kind;
    int tensors, most_count, duplicates;
    enum placing placing;
    bool is_blocking, is_flat, has_no_empty;
    MPI_Datatype type;
    enum operation operation;
    uint64_t seed;
};

struct arena {
    unsigned char *memory, *image;
    size_t bytes;
};

struct list {
    struct recipe recipe;
    size_t size;
    int root;
    MPI_Count *counts;
    size_t *send_at, *receive_at;
    struct arena inputs, outputs;
    const void **sends;
    void **receives;
};

static size_t shard_bytes(const struct list *list, int tensor)
{
    return (size_t)list->counts[tensor] * list->size;
}

static size_t input_bytes(const struct list *list, int tensor)
{
    return shard_bytes(list, tensor) * (list->recipe.kind == REDUCE_SCATTER ? world_size : 1);
}

static bool is_in_place(const struct list *list, int tensor)
{
    return list->recipe.kind == BCAST ||
           (list->recipe.placing == SOME_IN_PLACE ? (tensor + world_rank) % 2 == 0
                                                  : list->recipe.placing != APART);
}

static size_t output_room(const struct list *list, int tensor)
{
    if (list->recipe.kind == ALLGATHER) {
        return shard_bytes(list, tensor) * world_size;
    }
    return is_in_place(list, tensor) ? input_bytes(list, tensor) : shard_bytes(list, tensor);
}

/* The order and the gaps differ between ranks. */
static void lay_out(const struct list *list, struct arena *arena, size_t *at,
                    size_t (*room)(const struct list *, int))
{
    uint64_t state = list->recipe.seed * MAX_RANKS + (uint64_t)world_rank;
    int *order = allocate(list->recipe.tensors * sizeof(int));

    random_order(state, order, list->recipe.tensors);
    for (int i = 0; i < list->recipe.tensors; i++) {
        int tensor = list->recipe.is_flat ? i : order[i];

        arena->bytes += list->recipe.is_flat ? 0 : sizeof(int) * random_below(&state, 3);
        at[tensor] = arena->bytes;
        arena->bytes += room(list, tensor);
    }
    arena->bytes += KIB;
    arena->memory = memory_allocate(NULL, arena->bytes);
    arena->image = memset(allocate(arena->bytes), JUNK, arena->bytes);
    free(order);
}

static void fill(const struct list *list, int tensor, int rank, void *input)
{
    elements_fill(element_of(list->recipe.type),
                  (list->recipe.seed << 24) + (uint64_t)tensor * MAX_RANKS + (uint64_t)rank, input,
                  input_bytes(list, tensor));
}

static size_t own_offset(const struct list *list, int tensor, enum kind kind)
{
    return list->recipe.kind == kind ? world_rank * shard_bytes(list, tensor) : 0;
}

static void place(struct list *list, int tensor)
{
    size_t at = list->receive_at[tensor];

    list->receives[tensor] = list->outputs.memory + at;
    if (!is_in_place(list, tensor)) {
        list->sends[tensor] = list->inputs.memory + list->send_at[tensor];
        fill(list, tensor, world_rank, list->inputs.image + list->send_at[tensor]);
        return;
    }
    fill(list, tensor, world_rank, list->outputs.image + at + own_offset(list, tensor, ALLGATHER));
    list->sends[tensor] = MPI_IN_PLACE;
    if (list->recipe.placing == OWN_SHARD) {
        list->sends[tensor] = list->outputs.memory + at + own_offset(list, tensor, ALLGATHER);
        list->receive_at[tensor] += own_offset(list, tensor, REDUCE_SCATTER);
        list->receives[tensor] = list->outputs.memory + list->receive_at[tensor];
    }
}

static struct list list_create(struct recipe recipe)
{
    size_t entries = (size_t)recipe.tensors + (size_t)recipe.duplicates;
    struct list list = {.recipe = recipe,
                        .counts = allocate(entries * sizeof(MPI_Count)),
                        .send_at = allocate(entries * sizeof(size_t)),
                        .receive_at = allocate(entries * sizeof(size_t)),
                        .sends = allocate(entries * sizeof(void *)),
                        .receives = allocate(entries * sizeof(void *))};
    uint64_t state = recipe.seed;
    int size;

    MPI_Type_size(recipe.type, &size);
    list.size = (size_t)size;
    list.root = random_below(&state, world_size);
    for (int i = 0; i < recipe.tensors; i++) {
        bool is_empty = !recipe.has_no_empty && random_below(&state, 8) == 0;

        list.counts[i] = is_empty ? 0 : 1 + random_below(&state, recipe.most_count);
    }
    lay_out(&list, &list.inputs, list.send_at, input_bytes);
    lay_out(&list, &list.outputs, list.receive_at, output_room);
    for (int i = 0; i < recipe.tensors; i++) {
        place(&list, i);
    }
    for (size_t i = (size_t)recipe.tensors; i < entries; i++) {
        int original = random_below(&state, recipe.tensors);

        list.counts[i] = list.counts[original];
        list.sends[i] = list.sends[original];
        list.receives[i] = list.receives[original];
    }
    memory_write(list.inputs.memory, list.inputs.image, list.inputs.bytes);
    memory_write(list.outputs.memory, list.outputs.image, list.outputs.bytes);
    return list;
}

static void list_free(struct list *list)
{
    memory_free(list->inputs.memory);
    memory_free(list->outputs.memory);
    free(list->inputs.image);
    free(list->outputs.image);
    free(list->counts);
    free(list->send_at);
    free(list->receive_at);
    free(list->sends);
    free(list->receives);
}

static void model(const struct list *list, int tensor)
{
    unsigned char *output = list->outputs.image + list->receive_at[tensor];
    unsigned char *input = allocate(input_bytes(list, tensor));
    size_t shard = shard_bytes(list, tensor);

    for (int rank = 0; rank < world_size; rank++) {
        fill(list, tensor, rank, input);
        if (list->recipe.kind == ALLGATHER) {
            memcpy(output + rank * shard, input, shard);
        } else if (rank == (list->recipe.kind == BCAST ? list->root : 0)) {
            memcpy(output, input + own_offset(list, tensor, REDUCE_SCATTER), shard);
        } else if (list->recipe.kind == REDUCE_SCATTER) {
            operation_fold(element_of(list->recipe.type), list->recipe.operation, output,
                           input + world_rank * shard, shard);
        }
    }
    free(input);
}

static int post(const struct list *list, MPI_Op op, MPI_Request *request)
{
    const struct recipe *recipe = &list->recipe;
    int entries = recipe->tensors + recipe->duplicates;
    const void **sends = recipe->placing == ALL_IN_PLACE ? NULL : list->sends;

    if (recipe->kind == ALLGATHER) {
        return MPIX_Zshard_allgather_coalesced(entries, sends, list->receives, list->counts,
                                               recipe->type, MPI_COMM_WORLD, request);
    }
    if (recipe->kind == BCAST) {
        return MPIX_Zshard_bcast_coalesced(entries, list->receives, list->counts, recipe->type,
                                           list->root, MPI_COMM_WORLD, request);
    }
    return MPIX_Zshard_reduce_scatter_coalesced(entries, sends, list->receives, list->counts,
                                                recipe->type, op, MPI_COMM_WORLD, request);
}

/* The arrays and the inputs that are not in place are free once the post returns. */
static void spoil(struct list *list)
{
    memset(list->sends, JUNK, list->recipe.tensors * sizeof(void *));
    memset(list->receives, JUNK, list->recipe.tensors * sizeof(void *));
    memset(list->inputs.image, JUNK, list->inputs.bytes);
    memory_write(list->inputs.memory, list->inputs.image, list->inputs.bytes);
    memory_settle(list->inputs.memory);
}

static void run(struct recipe recipe)
{
    static const enum counter counters[KINDS] = {[ALLGATHER] = ALLGATHER_CALLS,
                                                 [REDUCE_SCATTER] = REDUCE_SCATTER_CALLS,
                                                 [BCAST] = BCAST_CALLS};
    struct list list = list_create(recipe);
    unsigned char *result = allocate(list.outputs.bytes);
    uint64_t calls = counter_read(counters[recipe.kind]);
    uint64_t bytes = counter_read(counters[recipe.kind] + 1);
    MPI_Op op = operation_create(recipe.operation);
    MPI_Request request = MPI_REQUEST_NULL;

    CHECK(post(&list, op, recipe.is_blocking ? NULL : &request) == MPI_SUCCESS);
    spoil(&list);
    operation_free(recipe.operation, &op);
    CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);

    for (int i = 0; i < recipe.tensors; i++) {
        model(&list, i);
        bytes += shard_bytes(&list, i) * (recipe.kind == BCAST ? 1 : world_size);
    }
    memory_read(result, list.outputs.memory, list.outputs.bytes);
    CHECK_THAT(memcmp(result, list.outputs.image, list.outputs.bytes) == 0,
               "%s of %d tensors, placing %d, seed %d", kind_names[recipe.kind], recipe.tensors,
               recipe.placing, (int)recipe.seed);
    CHECK(counter_read(counters[recipe.kind]) == calls + 1);
    CHECK(counter_read(counters[recipe.kind] + 1) == bytes);
    free(result);
    list_free(&list);
}

static void run_all(struct recipe recipe)
{
    static const enum kind kinds[] = {ALLGATHER, REDUCE_SCATTER, BCAST};

    recipe.type = recipe.type ? recipe.type : MPI_UNSIGNED;
    for (int i = 0; i < LENGTH(kinds); i++) {
        recipe.kind = kinds[i];
        for (int nth = 0; nth < 2 * (recipe.kind == BCAST ? 1 : PLACINGS); nth++) {
            recipe.is_blocking = nth % 2;
            recipe.placing = nth / 2;
            recipe.seed++;
            /* The inputs would then lie in two places. */
            if (recipe.placing != SOME_IN_PLACE || strcmp(memory_chosen(), "mixed") != 0) {
                run(recipe);
            }
        }
    }
}

CASE(lists, of_small_tensors_travel_as_one_call, NEEDS_ZSHARD)
{
    run_all((struct recipe){.tensors = 1, .most_count = 3, .has_no_empty = true});
    run_all((struct recipe){.tensors = 3, .most_count = 2, .seed = 100});
    run_all((struct recipe){.tensors = 200, .most_count = 40, .seed = 200});
}

CASE(lists, of_large_tensors_cross_chunks, NEEDS_ZSHARD)
{
    run_all((struct recipe){.tensors = 5, .most_count = 40000, .has_no_empty = true});
}

/* For a job of two ranks. The tensors end anywhere in the chunks of several laps. */
CASE(pairs_lists, swap_when_they_gather, NEEDS_ZSHARD)
{
    for (int nth = 0; nth < 2 * PLACINGS; nth++) {
        enum placing placing = nth / 2;
        /* Any other post takes a bucket, unless the ranks happen to post at once. */
        bool is_posted = nth % 2 && (placing == ALL_IN_PLACE || placing == OWN_SHARD);
        uint64_t before = counter_read(SWAPPED_CALLS);

        run((struct recipe){.kind = ALLGATHER,
                            .tensors = 200,
                            .most_count = 4000,
                            .duplicates = 10,
                            .placing = placing,
                            .is_blocking = !is_posted,
                            .type = MPI_UNSIGNED,
                            .seed = nth});
        CHECK_THAT(counter_read(SWAPPED_CALLS) == before + 1, "with seed %d", nth);
    }
}

CASE(lists, may_be_views_of_a_flat_buffer, NEEDS_ZSHARD)
{
    run_all((struct recipe){.tensors = 9, .most_count = 900, .is_flat = true});
}

CASE(lists, send_duplicates_once, NEEDS_ZSHARD)
{
    run_all((struct recipe){.tensors = 1, .most_count = 9, .duplicates = 2, .has_no_empty = true});
    run_all((struct recipe){.tensors = 20, .most_count = 900, .duplicates = 15});
}

CASE(empty_lists, are_calls_too, NEEDS_ZSHARD)
{
    run_all((struct recipe){0});
}

CASE(user_lists, apply_the_operation_in_rank_order, NEEDS_ZSHARD)
{
    static const int element_bytes[] = {12, 150 * KIB};

    for (int i = 0; i < LENGTH(element_bytes); i++) {
        struct recipe recipe = {
            .tensors = 3, .most_count = i == 0 ? 5000 : 1, .operation = USER_ORDERED};

        MPI_Type_contiguous(element_bytes[i], MPI_BYTE, &recipe.type);
        MPI_Type_commit(&recipe.type);
        run_all(recipe);
        MPI_Type_free(&recipe.type);
    }
}

/* Every other tensor is the output of a pending allreduce. */
static void check_late_tensors(enum kind kind, int count, bool refills)
{
    enum { TENSORS = 4 };
    size_t ints = (size_t)count * (size_t)world_size;
    size_t bytes = TENSORS * ints * sizeof(int);
    int *inputs = memory_allocate(NULL, bytes);
    int *outputs = memory_allocate(NULL, bytes);
    int *values = allocate(bytes);
    const void *sends[TENSORS];
    void *receives[TENSORS];
    MPI_Count counts[TENSORS];
    MPI_Request requests[TENSORS + 1];
    int wrong = 0;

    for (size_t i = 0; i < TENSORS * ints; i++) {
        values[i] = (int)i + 1;
    }
    memory_write(inputs, values, bytes);
    MPI_Barrier(MPI_COMM_WORLD);
    turn_begin(world_rank);
    for (int i = 0; i < TENSORS; i++) {
        sends[i] = inputs + i * ints;
        receives[i] = outputs + i * ints;
        counts[i] = count;
        requests[i] = MPI_REQUEST_NULL;
        if (i % 2 == 1) {
            MPI_Iallreduce(MPI_IN_PLACE, inputs + i * ints, (int)ints, MPI_INT, MPI_SUM,
                           MPI_COMM_WORLD, &requests[i]);
        }
    }
    if (kind == ALLGATHER) {
        MPIX_Zshard_allgather_coalesced(TENSORS, sends, receives, counts, MPI_INT, MPI_COMM_WORLD,
                                        &requests[TENSORS]);
    } else {
        MPIX_Zshard_reduce_scatter_coalesced(TENSORS, sends, receives, counts, MPI_INT, MPI_MAX,
                                             MPI_COMM_WORLD, &requests[TENSORS]);
    }
    memset(values, JUNK, bytes);
    for (int i = 0; refills && i < TENSORS; i += 2) {
        memory_write(inputs + i * ints, values, ints * sizeof(int));
    }
    memory_settle(inputs);
    turn_end(world_rank, world_size);
    CHECK(MPI_Waitall(TENSORS + 1, requests, MPI_STATUSES_IGNORE) == MPI_SUCCESS);

    memory_read(values, outputs, bytes);
    for (size_t at = 0; at < TENSORS * ints; at++) {
        size_t tensor = at / ints;
        size_t from = tensor * ints + at % count + (kind == ALLGATHER ? 0 : world_rank * count);

        wrong += (kind == ALLGATHER || at % ints < (size_t)count) &&
                 values[at] != ((int)from + 1) * (tensor % 2 == 1 ? world_size : 1);
    }
    CHECK_THAT(wrong == 0, "%d wrong in a %s of %d", wrong, kind_names[kind], count);
    memory_free(inputs);
    memory_free(outputs);
    free(values);
}

CASE(lists, free_each_input_that_no_pending_call_writes, NEEDS_ZSHARD)
{
    uint64_t calls = counter_read(ALLGATHER_CALLS) + counter_read(REDUCE_SCATTER_CALLS);

    for (int nth = 0; nth < 4; nth++) {
        check_late_tensors(nth % 2 ? ALLGATHER : REDUCE_SCATTER, nth < 2 ? 3 : 9001, true);
    }
    CHECK(counter_read(ALLGATHER_CALLS) + counter_read(REDUCE_SCATTER_CALLS) == calls + 4);
}

CASE(lists_without_buckets, read_all_inputs_after_their_writers, NEEDS_ZSHARD)
{
    uint64_t overflows = counter_read(BUCKET_OVERFLOWS);

    check_late_tensors(REDUCE_SCATTER, 9001, false);
    CHECK(world_rank > 0 || counter_read(BUCKET_OVERFLOWS) > overflows);
}

CASE(list_paths, keep_the_flat_buffer_on_the_device, NEEDS_ZSHARD | NEEDS_PEERS)
{
    uint64_t staged = counter_read(STAGED_CALLS);
    uint64_t on_device = counter_read(DEVICE_CALLS);

    run_all((struct recipe){.tensors = 30, .most_count = 900, .duplicates = 2});
    CHECK(counter_read(DEVICE_CALLS) > on_device);
    CHECK(counter_read(STAGED_CALLS) == staged);
}
