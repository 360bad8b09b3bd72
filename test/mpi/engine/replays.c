/* Small calls that repeat a recent one, and so use its plan. */
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/messages.h"
#include "test/mpi/harness/served.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    NEEDS = NEEDS_PEERS | NEEDS_ZSHARD,
    MOST = 5000,
    MOST_RANKS = 8,
    ROOM = MOST * MOST_RANKS,
    PLACES = 3
};

static bool is_last(void)
{
    return world_rank == world_size - 1;
}

/* Only a rank that finds the others' headers there is sure to keep its plan. */
static int run_in_turn(struct call *call)
{
    if (call->form == BLOCKING) {
        meet_outside_mpi();
        if (is_last()) {
            lag();
        }
        return errors_run(call);
    }
    call_init(call);
    turn_begin(is_last());
    call_post(call);
    turn_end(is_last(), 2);
    return errors_class(call_wait(call));
}

/* Repeats the call until the last rank has replayed it. */
static void warm_up(struct call *call)
{
    uint64_t before = counter_read(REPLAYED_CALLS);
    int is_warm = 0;

    for (int tries = 0; tries < 1000 && !is_warm; tries++) {
        CHECK(run_in_turn(call) == MPI_SUCCESS);
        is_warm = counter_read(REPLAYED_CALLS) > before;
        /* A collective could displace the plan. */
        for (int rank = 0; is_last() && rank < world_size - 1; rank++) {
            MPI_Send(&is_warm, 1, MPI_INT, rank, 0, MPI_COMM_WORLD);
        }
        if (!is_last()) {
            MPI_Recv(&is_warm, 1, MPI_INT, world_size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
    CHECK_THAT(is_warm, "no %s %s was replayed", form_names[call->form], kind_names[call->kind]);
}

static int value(int rank, int index, int step)
{
    return (rank + 1) * 1000 + index * 7 + step % 500;
}

static void put(const struct call *call, int *element, int number)
{
    memcpy(element, call->type == MPI_FLOAT ? (void *)&(float){(float)number} : &number,
           sizeof number);
}

static int expected(const struct call *call, int rank, int size, int index, int step)
{
    int at = call->kind == REDUCE_SCATTER_BLOCK ? rank * call->count + index : index;
    int sum = 0;

    if (call->kind == ALLGATHER) {
        return value(index / call->count, index % call->count, step);
    }
    if (call->kind == BCAST) {
        return value(call->root, index, step);
    }
    for (int other = 0; other < size; other++) {
        sum += value(other, at, step);
    }
    return call->op == MPI_MAX ? value(size - 1, at, step) : sum;
}

/* With other buffers each time: apart, in place, or an allgather's own block as its input. */
static void run_and_check(struct call call, int step, uint64_t *seed)
{
    static int inputs[PLACES][ROOM], outputs[PLACES][ROOM + 1];
    int *output = outputs[random_below(seed, PLACES)];
    int *input = inputs[random_below(seed, PLACES)];
    int placement = random_below(seed, 3);
    int rank, size;

    MPI_Comm_rank(call.comm, &rank);
    MPI_Comm_size(call.comm, &size);
    memset(output, 0, sizeof *outputs);
    if (placement > 0 || call.kind == BCAST) {
        input = output + (call.kind == ALLGATHER ? rank * call.count : 0);
    }
    call.send = placement == 0 || (placement == 1 && call.kind == ALLGATHER) ? input : MPI_IN_PLACE;
    call.recv = output;
    call.send_count = call.count;
    call.send_type = call.type;

    int sent = call.count * (call.kind == REDUCE_SCATTER_BLOCK ? size : 1);
    int received = call.count * (call.kind == ALLGATHER ? size : 1);

    for (int i = 0; i < sent; i++) {
        put(&call, &input[i], value(rank, i, step));
    }
    case_detail(", step %d: %s %s", step, form_names[call.form], kind_names[call.kind]);
    CHECK(call_run(&call) == MPI_SUCCESS);
    for (int i = 0; i < received; i++) {
        int right;

        put(&call, &right, expected(&call, rank, size, i, step));
        CHECK(output[i] == right);
    }
    CHECK(output[input == output && sent > received ? sent : received] == 0);
}

CASE(replays, follow_each_change_of_one_argument, NEEDS)
{
    static const enum kind kinds[] = {ALLGATHER, REDUCE_SCATTER_BLOCK, ALLREDUCE, BCAST};
    uint64_t seed = 1, replays = counter_read(REPLAYED_CALLS);
    struct call call = {ALLREDUCE,  BLOCKING,        MPI_COMM_WORLD,
                        .count = 1, .type = MPI_INT, .op = MPI_SUM};
    MPI_Comm reversed;

    if (world_size > MOST_RANKS) {
        die("too many ranks for this case");
    }
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &reversed);
    for (int step = 0; step < 1500; step++) {
        int choice = random_below(&seed, 60);

        switch (random_below(&seed, 14)) {
        case 0:
            call.kind = kinds[choice % LENGTH(kinds)];
            break;
        case 1:
            call.form = choice % 2 ? BLOCKING : NONBLOCKING;
            break;
        case 2:
            call.comm = choice % 2 ? reversed : MPI_COMM_WORLD;
            break;
        case 3:
            call.count = (int[]){1, 2, 30, MOST}[choice % 4];
            break;
        case 4:
            call.type = choice % 2 ? MPI_INT : MPI_FLOAT;
            break;
        case 5:
            call.op = choice % 2 ? MPI_SUM : MPI_MAX;
            break;
        case 6:
            call.root = choice % world_size;
            break;
        default:
            break;
        }
        /* That one is handed down: see component/ompi/flag.h. */
        if (call.count > 1 || call.type != MPI_INT || call.op != MPI_MAX) {
            run_and_check(call, step, &seed);
        }
    }
    replays = counter_read(REPLAYED_CALLS) - replays;
    MPI_Allreduce(MPI_IN_PLACE, &replays, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK(replays > 0);
    MPI_Comm_free(&reversed);
}

/* Each new handle likely has the address of the last. */
CASE(replays, never_outlive_a_handle, NEEDS)
{
    for (int round = 0; round < 8; round++) {
        int length = 1 + round % 3;
        MPI_Datatype type;
        MPI_Comm comm;
        int rank;

        MPI_Comm_split(MPI_COMM_WORLD, 0, round % 2 ? world_rank : -world_rank, &comm);
        MPI_Comm_rank(comm, &rank);
        MPI_Type_contiguous(length, MPI_INT, &type);
        MPI_Type_commit(&type);
        for (int i = 0; i < 4; i++) {
            int ranks[MAX_RANKS];
            int numbers[4] = {world_rank + 1, world_rank + 1, world_rank + 1, -1};

            MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, comm);
            CHECK(ranks[0] == 0 && ranks[world_size - 1] == world_size - 1);
            MPI_Bcast(numbers, 1, type, 0, MPI_COMM_WORLD);
            CHECK(numbers[length - 1] == 1 &&
                  numbers[length] == (length < 3 ? world_rank + 1 : -1));
        }
        MPI_Type_free(&type);
        MPI_Comm_free(&comm);
    }
}

CASE(replays, find_a_mismatch, NEEDS)
{
    for (enum form form = BLOCKING; form <= NONBLOCKING; form++) {
        MPI_Comm comm = errors_communicator("losses");
        int ones[3] = {1, 1, 1};
        int sums[3];
        struct call call = {ALLREDUCE,       form,         comm, ones, .recv = sums, .count = 2,
                            .type = MPI_INT, .op = MPI_SUM};

        warm_up(&call);
        messages_begin();
        call.count += world_rank == 0;
        CHECK(run_in_turn(&call) == MPI_ERR_COUNT);
        messages_end();
        CHECK_PRINTED(1, "on \"losses\"");
        errors_take_count();
        call.count = 2;
        sums[1] = 0;
        CHECK(run_in_turn(&call) == MPI_SUCCESS && sums[1] == world_size);
        MPI_Comm_free(&comm);
    }
}

CASE(replays, wait_for_a_call_that_writes_their_input, NEEDS)
{
    MPI_Comm comm = errors_communicator("losses");
    int numbers[2] = {0};
    int sums[2];
    struct call sum = {ALLREDUCE,  BLOCKING,        comm,         numbers, .recv = sums,
                       .count = 2, .type = MPI_INT, .op = MPI_SUM};
    struct call first = sum;

    warm_up(&sum);
    first.form = NONBLOCKING;
    first.comm = MPI_COMM_WORLD;
    first.send = (int[]){1, 1};
    first.recv = numbers;
    /* The last rank posts first, so its call is still pending at its next. */
    turn_begin(!is_last());
    call_post(&first);
    turn_end(!is_last(), 2);
    CHECK(call_run(&sum) == MPI_SUCCESS && sums[1] == world_size * world_size);
    CHECK(call_wait(&first) == MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

/* The last rank's result overlaps its part of the input. */
CASE(replays, of_a_ragged_reduce_scatter_in_place, NEEDS)
{
    enum { LONG = 37 };
    int counts[MAX_RANKS];
    int numbers[MAX_RANKS + LONG] = {0};
    struct call call = {REDUCE_SCATTER,  PERSISTENT,      errors_communicator("shards"),
                        MPI_IN_PLACE,    .recv = numbers, .counts = counts,
                        .type = MPI_INT, .op = MPI_SUM};

    for (int rank = 0; rank < world_size; rank++) {
        counts[rank] = rank < world_size - 1 ? 1 : LONG;
    }
    warm_up(&call);
    for (int i = 0; i < LENGTH(numbers); i++) {
        numbers[i] = i;
    }
    CHECK(run_in_turn(&call) == MPI_SUCCESS);
    for (int i = 0; i < counts[world_rank]; i++) {
        CHECK(numbers[i] == (world_rank + i) * world_size);
    }
    call_free(&call);
    MPI_Comm_free(&call.comm);
}

/* Only the replaying rank gets it, and only a job's first finding is printed. */
CASE(replays, of_a_persistent_request_name_a_nan, NEEDS)
{
    float losses[MAX_RANKS] = {0};
    float sum;
    char text[64];
    struct call call = {REDUCE_SCATTER_BLOCK,
                        PERSISTENT,
                        errors_communicator("losses"),
                        losses,
                        .recv = &sum,
                        .count = 1,
                        .type = MPI_FLOAT,
                        .op = MPI_SUM};

    warm_up(&call);
    losses[world_size - 1] = world_rank == 0 ? NAN : 1;
    messages_begin();
    CHECK(run_in_turn(&call) == MPI_SUCCESS && !isnan(sum) == !is_last());
    snprintf(text, sizeof text, "first at element %d. 1 of", world_size - 1);
    messages_await(text, progress);
    messages_end();
    CHECK_PRINTED(1, "on \"losses\": rank 0 (host");
    losses[world_size - 1] = 1;
    warm_up(&call);
    CHECK(sum == (is_last() ? (float)world_size : 0));
    call_free(&call);
    MPI_Comm_free(&call.comm);
}
