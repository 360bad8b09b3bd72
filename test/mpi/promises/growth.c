/*
 * Ten times the requests or tensors take ten times the memory. The times that these print are for
 * reading by hand, with ZSHARD_TEST_FEW to say how many the smaller run has.
 */
#include "test/mpi/harness/footprint.h"
#include "test/mpi/harness/served.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/zshard.h"

enum { USUAL_FEW = 500, SLACK = MIB, PAST_A_SLOT = 1100 };
enum { HEAP_AN_ITEM = 4 * KIB, HEAP_AN_ITEM_ACROSS_HOSTS = 5 * KIB };

/* So many tensors, each with an input and an output. */
struct load {
    int items, count;
    enum kind kind;
    enum form form;
    bool is_in_place, is_shuffled;
    bool is_one_buffer; /* for all, so that each call conflicts with the one before */

    int *memory;
    int *order; /* in which they lie in memory, and persistent requests start */
    int64_t heap;
};

static size_t tensor_ints(const struct load *load)
{
    bool has_blocks = load->kind == ALLGATHER || load->kind == REDUCE_SCATTER_BLOCK;

    /* The odd one keeps tensors from merging. */
    return (size_t)load->count * (size_t)(has_blocks ? world_size : 1) + 1;
}

static int *output_of(const struct load *load, int item)
{
    return load->memory + 2 * tensor_ints(load) * (size_t)load->order[item];
}

static int *input_of(const struct load *load, int item)
{
    return output_of(load, item) + (load->is_in_place ? 0 : tensor_ints(load));
}

static int stamp_of(const struct load *load, int item)
{
    return load->is_one_buffer ? 1 : item;
}

static void fill(struct load *load)
{
    load->memory = allocate(2 * sizeof(int) * tensor_ints(load) * (size_t)load->items);
    load->order = allocate(sizeof(int) * (size_t)load->items);
    for (int item = 0; item < load->items; item++) {
        load->order[item] = load->is_one_buffer ? 0 : item;
    }
    if (load->is_shuffled) {
        random_order((uint64_t)world_rank, load->order, load->items);
    }
    for (int item = 0; item < load->items; item++) {
        for (size_t i = 0; i < tensor_ints(load); i++) {
            output_of(load, item)[i] = input_of(load, item)[i] = stamp_of(load, item) + world_rank;
        }
    }
}

static void check_and_free(struct load *load)
{
    bool moves = load->kind == ALLGATHER || load->kind == BCAST;
    int wrong = 0;

    for (int item = 0; item < load->items; item++) {
        int stamp = stamp_of(load, item);

        wrong += output_of(load, item)[load->count - 1] !=
                 (moves ? stamp : world_size * stamp + world_size * (world_size - 1) / 2);
    }
    CHECK_THAT(wrong == 0, "%d of %d results are wrong", wrong, load->items);
    free(load->order);
    free(load->memory);
}

static void scale(struct load load, const char *what, void (*run)(struct load *load))
{
    int few = setting_or("ZSHARD_TEST_FEW", USUAL_FEW);
    int64_t heap_an_item = on_many_hosts ? HEAP_AN_ITEM_ACROSS_HOSTS : HEAP_AN_ITEM;
    double seconds[2];

    for (int i = 0; i < LENGTH(seconds); i++) {
        load.items = i == 0 ? few : 10 * few;
        fill(&load);
        meet_in_progress();

        int64_t before = footprint_now().heap;
        double start = MPI_Wtime();

        run(&load);
        seconds[i] = MPI_Wtime() - start;
        CHECK_THAT(load.heap - before <= load.items * heap_an_item + SLACK,
                   "%d %s take %" PRId64 " bytes of heap", load.items, what, load.heap - before);
        check_and_free(&load);
    }
    if (world_rank == 0) {
        printf("  %s, %s of %d ints%s%s: %d in %.4f s, %d in %.4f s\n", what, kind_names[load.kind],
               load.count, load.is_in_place ? ", in place" : "",
               load.is_shuffled ? ", shuffled" : "", few, seconds[0], load.items, seconds[1]);
        fflush(stdout);
    }
}

/* The ranks post in turn, so that all the calls really are pending at once. */
static void post_all(struct load *load)
{
    struct call *calls = allocate(sizeof(*calls) * (size_t)load->items);
    bool is_persistent = load->form == PERSISTENT;

    for (int item = 0; item < load->items; item++) {
        calls[item] = (struct call){.kind = load->kind,
                                    .form = load->form,
                                    .comm = MPI_COMM_WORLD,
                                    .send = load->is_in_place ? MPI_IN_PLACE : input_of(load, item),
                                    .send_count = load->count,
                                    .send_type = MPI_INT,
                                    .recv = output_of(load, item),
                                    .count = load->count,
                                    .type = MPI_INT,
                                    .op = MPI_SUM};
        call_init(&calls[item]);
    }
    served_begin();
    turn_begin(world_rank);
    for (int item = 0; item < load->items; item++) {
        CHECK(call_post(&calls[is_persistent ? load->order[item] : item]) == MPI_SUCCESS);
    }
    load->heap = footprint_now().heap;
    turn_end(world_rank, world_size);
    served_end("pending calls");
    for (int item = load->items - 1; item >= 0; item--) {
        CHECK(call_wait(&calls[item]) == MPI_SUCCESS);
        call_free(&calls[item]);
    }
    free(calls);
}

static void scale_requests(enum form form, bool is_shuffled)
{
    static const struct load loads[] = {
        {.kind = ALLREDUCE, .count = 2},
        {.kind = ALLGATHER, .count = 2},
        {.kind = BCAST, .count = PAST_A_SLOT},
        {.kind = REDUCE_SCATTER_BLOCK, .count = PAST_A_SLOT / 2},
        {.kind = ALLREDUCE, .count = PAST_A_SLOT, .is_in_place = true},
    };

    for (int i = 0; i < LENGTH(loads); i++) {
        struct load load = loads[i];

        load.form = form;
        load.is_shuffled = is_shuffled;
        scale(load, form == PERSISTENT ? "persistent requests" : "requests", post_all);
    }
}

CASE(growth, pending_requests, NEEDS_ZSHARD)
{
    scale_requests(NONBLOCKING, true);
}

CASE(growth, pending_requests_that_conflict, NEEDS_ZSHARD)
{
    struct load load = {.kind = ALLREDUCE, .form = NONBLOCKING, .count = 2, .is_one_buffer = true};

    scale(load, "conflicting requests", post_all);
    load.kind = ALLGATHER;
    scale(load, "repeated requests", post_all);
}

CASE(growth, persistent_requests, NEEDS_ZSHARD)
{
    scale_requests(PERSISTENT, false);
}

CASE(growth, persistent_requests_in_different_orders, NEEDS_ZSHARD)
{
    scale_requests(PERSISTENT, true);
}

/* As two lists, so that the guard must compare them. */
static void post_list(struct load *load)
{
    enum { HALVES = 2 };
    size_t items = (size_t)load->items;
    const void **sends = (const void **)allocate(sizeof(*sends) * items);
    void **receives = (void **)allocate(sizeof(*receives) * items);
    MPI_Count *counts = allocate(sizeof(*counts) * items);
    MPI_Request requests[HALVES];

    for (int item = 0; item < load->items; item++) {
        sends[item] = input_of(load, item);
        receives[item] = output_of(load, item);
        counts[item] = load->count;
    }
    turn_begin(world_rank);
    for (int half = 0; half < HALVES; half++) {
        int first = half * (load->items / 2);
        int tensors = half == 0 ? load->items / 2 : load->items - first;

        if (load->kind == ALLGATHER) {
            MPIX_Zshard_allgather_coalesced(tensors, sends + first, receives + first, counts,
                                            MPI_INT, MPI_COMM_WORLD, &requests[half]);
        } else if (load->kind == BCAST) {
            MPIX_Zshard_bcast_coalesced(tensors, receives + first, counts, MPI_INT, 0,
                                        MPI_COMM_WORLD, &requests[half]);
        } else {
            MPIX_Zshard_reduce_scatter_coalesced(tensors, sends + first, receives + first, counts,
                                                 MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[half]);
        }
    }
    load->heap = footprint_now().heap;
    turn_end(world_rank, world_size);
    MPI_Waitall(HALVES, requests, MPI_STATUSES_IGNORE);
    free(counts);
    free((void *)receives);
    free((void *)sends);
}

CASE(growth, tensors_of_lists, NEEDS_ZSHARD)
{
    static const enum kind kinds[] = {ALLGATHER, REDUCE_SCATTER_BLOCK, BCAST};

    for (int i = 0; i < LENGTH(kinds); i++) {
        scale((struct load){.kind = kinds[i], .count = 5, .is_shuffled = true}, "listed tensors",
              post_list);
    }
}

static void reduce_in_buckets(struct load *load, MPI_Count bucket_bytes)
{
    MPI_Request *requests = allocate(sizeof(MPI_Request) * (size_t)load->items);
    MPIX_Zshard_reducer reducer;

    MPIX_Zshard_reducer_create(bucket_bytes, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &reducer);
    turn_begin(world_rank);
    for (int item = 0; item < load->items; item++) {
        MPIX_Zshard_reducer_add(reducer, output_of(load, item), load->count, &requests[item]);
    }
    MPIX_Zshard_reducer_free(&reducer);
    load->heap = footprint_now().heap;
    turn_end(world_rank, world_size);
    MPI_Waitall(load->items, requests, MPI_STATUSES_IGNORE);
    free(requests);
}

static void reduce_in_one_bucket(struct load *load)
{
    reduce_in_buckets(load, INT32_MAX);
}

static void reduce_in_buckets_of_ten(struct load *load)
{
    reduce_in_buckets(load, (MPI_Count)sizeof(int) * 10 * load->count);
}

CASE(growth, tensors_of_a_reducer, NEEDS_ZSHARD)
{
    struct load load = {.kind = ALLREDUCE, .count = 5, .is_in_place = true, .is_shuffled = true};

    scale(load, "tensors of one bucket", reduce_in_one_bucket);
    scale(load, "tensors of many buckets", reduce_in_buckets_of_ten);
}
