/* Promise 5: calls whose bytes conflict take effect one after the other, in one order. */
#include "test/mpi/harness/datatypes.h"
#include "test/mpi/harness/memory.h"
#include "test/mpi/harness/served.h"

#include <pthread.h>
#include <stdlib.h>

enum { PROMISE = NEEDS_PEERS | NEEDS_ZSHARD, ROUNDS = 4, MANY = 10000 };

static MPI_Comm comms[2];

/* Sizes for a header, a slot, a bucket, and a pipeline of several steps. */
static void for_each_size(void (*story)(int count, int round))
{
    static const int counts[] = {2, 300, 5003, 100003};

    MPI_Comm_dup(MPI_COMM_WORLD, &comms[0]);
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    for (int nth = 0; nth < ROUNDS * LENGTH(counts); nth++) {
        story(counts[nth % LENGTH(counts)], nth / LENGTH(counts));
    }
    MPI_Comm_free(&comms[0]);
    MPI_Comm_free(&comms[1]);
}

static void fill(unsigned *values, int count, unsigned value)
{
    unsigned *copy = allocate((size_t)count * sizeof(*copy));

    for (int i = 0; i < count; i++) {
        copy[i] = value;
    }
    memory_write(values, copy, (size_t)count * sizeof(*copy));
    free(copy);
}

static unsigned *filled(int count, unsigned value)
{
    unsigned *values = memory_allocate(NULL, (size_t)count * sizeof(*values));

    fill(values, count, value);
    return values;
}

/* The caller frees the copy. */
static unsigned *on_host(const unsigned *values, int count)
{
    unsigned *copy = allocate((size_t)count * sizeof(*copy));

    memory_read(copy, values, (size_t)count * sizeof(*copy));
    return copy;
}

static unsigned first_of(const unsigned *values)
{
    unsigned value;

    memory_read(&value, values, sizeof(value));
    return value;
}

static void check_all(const unsigned *values, int count, unsigned expected)
{
    unsigned *copy = on_host(values, count);
    int at = 0;

    while (at < count - 1 && copy[at] == expected) {
        at++;
    }
    CHECK_THAT(copy[at] == expected, "element %d of %d is %u, not %u", at, count, copy[at],
               expected);
    free(copy);
}

/* Block r must hold first + r. */
static void check_blocks(const unsigned *values, int count, unsigned first)
{
    for (int rank = 0; rank < world_size; rank++) {
        check_all(values + (size_t)rank * count, count, first + rank);
    }
}

/* Through a collective that zshard does not serve. */
static void check_ranks_agree(unsigned value)
{
    unsigned all[MAX_RANKS];

    MPI_Gather(&value, 1, MPI_UNSIGNED, all, 1, MPI_UNSIGNED, 0, MPI_COMM_WORLD);
    if (world_rank == 0) {
        check_all(all, world_size, value);
    }
}

static unsigned sum_of_ranks(void)
{
    return world_size * (world_size + 1) / 2;
}

static struct call reduction(int which, enum form form, const void *send, void *recv, int count)
{
    return (struct call){.kind = ALLREDUCE,
                         .form = form,
                         .comm = comms[which],
                         .send = send,
                         .recv = recv,
                         .count = count,
                         .type = MPI_UNSIGNED,
                         .op = which == 0 ? MPI_SUM : MPI_MAX};
}

static struct call gather(int which, enum form form, const void *send, void *recv, int count)
{
    struct call call = reduction(which, form, send, recv, count);

    call.kind = ALLGATHER;
    call.send_count = count;
    call.send_type = MPI_UNSIGNED;
    return call;
}

static enum form pending_form(int round)
{
    return round % 2 ? PERSISTENT : NONBLOCKING;
}

static void post(struct call *call)
{
    CHECK(call_post(call) == MPI_SUCCESS);
}

static void finish(struct call *calls, int count)
{
    while (count-- > 0) {
        CHECK(call_wait(&calls[count]) == MPI_SUCCESS);
        call_free(&calls[count]);
    }
}

/* From rank + 1, the sum and then the maximum give one value, and the other order another. */
static void check_one_order(const unsigned *values, int count)
{
    unsigned value = first_of(values);

    CHECK(value == sum_of_ranks() || value == (unsigned)(world_size * world_size));
    check_all(values, count, value);
    check_ranks_agree(value);
}

static void *run_call(void *call)
{
    CHECK(call_run(call) == MPI_SUCCESS);
    return NULL;
}

static void race_threads(int count, int round)
{
    unsigned *shared = filled(count, world_rank + 1);
    struct call calls[2];
    pthread_t threads[2];

    served_begin();
    for (int i = 0; i < 2; i++) {
        int which = (i + world_rank) % 2;

        calls[i] = reduction(which, (round + which) % FORMS, MPI_IN_PLACE, shared, count);
        if (pthread_create(&threads[i], NULL, run_call, &calls[i]) != 0) {
            die("cannot start a thread");
        }
    }
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    served_end("both threads");
    check_one_order(shared, count);
    memory_free(shared);
}

CASE(guard_threads, two_trainers_share_parameters, PROMISE)
{
    for_each_size(race_threads);
}

static void post_crosswise(int count, int round)
{
    unsigned *shared = filled(count, world_rank + 1);
    struct call calls[2];

    for (int i = 0; i < 2; i++) {
        calls[i] =
            reduction((i + world_rank) % 2, pending_form(round), MPI_IN_PLACE, shared, count);
        post(&calls[i]);
    }
    finish(calls, 2);
    check_one_order(shared, count);
    memory_free(shared);
}

CASE(guard, opposite_orders_become_one, PROMISE)
{
    for_each_size(post_crosswise);
}

/* One rank posts late, so that the others have both calls waiting. */
static void post_alike(int count, int round)
{
    unsigned *shared = filled(count, world_rank + 1);
    int first = round / 2;
    struct call calls[2];

    if (world_rank == round % world_size) {
        lag();
    }
    for (int i = 0; i < 2; i++) {
        calls[i] = reduction((first + i) % 2, pending_form(round), MPI_IN_PLACE, shared, count);
        post(&calls[i]);
    }
    finish(calls, 2);
    check_all(shared, count, first == 0 ? sum_of_ranks() : (unsigned)(world_size * world_size));
    memory_free(shared);
}

CASE(guard, a_shared_posting_order_is_kept, PROMISE)
{
    for_each_size(post_alike);
}

static void scatter_then_gather(int count, int round)
{
    unsigned *gradients = filled(world_size * count, 0);
    unsigned *shard = filled(count, 0);
    unsigned *weights = filled(world_size * count, 0);
    struct call calls[] = {reduction(0, pending_form(round), gradients, shard, count),
                           gather(round / 2, round % FORMS, shard, weights, count)};

    for (int block = 0; block < world_size; block++) {
        fill(gradients + (size_t)block * count, count,
             world_rank + 1 + (world_rank == 0 ? block : 0));
    }
    calls[0].kind = REDUCE_SCATTER_BLOCK;
    post(&calls[0]);
    post(&calls[1]);
    finish(calls, 2);
    check_blocks(weights, count, sum_of_ranks());
    memory_free(gradients);
    memory_free(shard);
    memory_free(weights);
}

CASE(guard, a_chain_needs_no_wait, PROMISE)
{
    for_each_size(scatter_then_gather);
}

/* This hangs if rank 0 holds the second call behind the first, which the others have not posted. */
static void overtake(struct call *first, struct call *second)
{
    if (world_rank == 0) {
        post(first);
    }
    run_call(second);
    if (world_rank != 0) {
        post(first);
    }
    finish(first, 1);
}

static void interleave(int count, int round)
{
    MPI_Datatype every_other = type_resize(type_contiguous(MPI_UNSIGNED, 1), 0, 2 * sizeof(int));
    unsigned *output = filled(2 * world_size * count, 0);
    unsigned *inputs[] = {filled(count, 100 + world_rank), filled(count, 200 + world_rank)};
    struct call first = gather(0, pending_form(round), inputs[0], output, count);
    struct call second = gather(1, round % FORMS, inputs[1], output + 1, count);
    int wrong = 0;

    first.type = second.type = every_other;
    overtake(&first, &second);

    unsigned *result = on_host(output, 2 * world_size * count);

    for (int i = 0; i < 2 * world_size * count; i++) {
        wrong += result[i] != (unsigned)(100 * (1 + i % 2) + i / 2 / count);
    }
    CHECK(wrong == 0);
    free(result);
    MPI_Type_free(&every_other);
    memory_free(output);
    memory_free(inputs[0]);
    memory_free(inputs[1]);
}

CASE(no_conflict, interleaved_outputs_never_wait, NEEDS_PEERS)
{
    for_each_size(interleave);
}

static void read_twice(int count, int round)
{
    unsigned *input = filled(count, world_rank + 1);
    unsigned *outputs = filled(2 * count, 0);
    struct call first = reduction(0, pending_form(round), input, outputs, count);
    struct call second = reduction(1, round % FORMS, input, outputs + count, count);

    overtake(&first, &second);
    check_all(outputs, count, sum_of_ranks());
    check_all(outputs + count, count, world_size);
    memory_free(input);
    memory_free(outputs);
}

CASE(no_conflict, two_readers_never_wait, NEEDS_PEERS)
{
    for_each_size(read_twice);
}

static void overwrite_input(int count, int round)
{
    unsigned *input = filled(count, world_rank + 1);
    unsigned *output = filled(count, 0);
    struct call first = reduction(0, pending_form(round), input, output, count);
    struct call second = reduction(1, round % FORMS, MPI_IN_PLACE, input, count);

    overtake(&first, &second);
    check_all(output, count, 1 + (world_size - 1) * world_size);
    memory_free(input);
    memory_free(output);
}

CASE(guard, a_copied_input_holds_nothing, PROMISE)
{
    for_each_size(overwrite_input);
}

static void start_repeats_crosswise(int count, int round)
{
    unsigned *output = filled(world_size * count, 0);
    unsigned *inputs[] = {filled(count, 100 + world_rank),
                          filled(count, (round % 2 ? 100 : 200) + world_rank)};
    struct call calls[] = {gather(0, PERSISTENT, inputs[0], output, count),
                           gather(0, PERSISTENT, inputs[1], output, count)};

    call_init(&calls[0]);
    call_init(&calls[1]);
    for (int start = 0; start < 3; start++) {
        post(&calls[(start + world_rank) % 2]);
        post(&calls[(start + world_rank + 1) % 2]);
        CHECK(call_wait(&calls[0]) == MPI_SUCCESS && call_wait(&calls[1]) == MPI_SUCCESS);
        check_blocks(output, count, first_of(output) == 200 ? 200 : 100);
        check_ranks_agree(first_of(output));
        fill(output, 1, 0);
    }
    finish(calls, 2);
    memory_free(output);
    memory_free(inputs[0]);
    memory_free(inputs[1]);
}

CASE(guard, persistent_repeats_start_in_opposite_orders, PROMISE)
{
    for_each_size(start_repeats_crosswise);
}

/* The program reuses the other ranks' blocks as soon as the first gather is over. */
static void repeat_in_place(int count, int round)
{
    unsigned *output = filled(world_size * count, 100 + world_rank);
    struct call calls[3];

    for (int i = 0; i < LENGTH(calls); i++) {
        calls[i] = gather(0, pending_form(round), MPI_IN_PLACE, output, count);
        post(&calls[i]);
    }
    finish(calls, 1);
    check_blocks(output, count, 100);
    fill(output, world_size * count, 100 + world_rank);
    memory_settle(output);
    finish(calls + 1, 2);
    check_all(output, world_size * count, 100 + world_rank);
    memory_free(output);
}

CASE(guard, three_repeats_in_place, PROMISE)
{
    for_each_size(repeat_in_place);
}

/* Each call reads what the one before writes, so a single early copy would lose the maximum. */
CASE(guard, ten_thousand_pending_in_one_chain, PROMISE)
{
    unsigned *links = filled(MANY + 1, 0);
    struct call *calls = allocate(MANY * sizeof(*calls));

    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    fill(links, 1, world_rank + 1);
    turn_begin(world_rank);
    for (int i = 0; i < MANY; i++) {
        calls[i] = reduction(1, NONBLOCKING, &links[i], &links[i + 1], 1);
        calls[i].comm = i % 3 ? comms[1] : MPI_COMM_WORLD;
        post(&calls[i]);
    }
    turn_end(world_rank, world_size);
    finish(calls, MANY);
    check_all(links + 1, MANY, world_size);
    MPI_Comm_free(&comms[1]);
    free(calls);
    memory_free(links);
}
