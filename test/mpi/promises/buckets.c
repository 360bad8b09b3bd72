/* Promise 2: a send buffer is free once the post returns. */
#include "test/mpi/harness/datatypes.h"
#include "test/mpi/harness/errors.h"
#include "test/mpi/harness/served.h"
#include "test/mpi/harness/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { PROMISE = NEEDS_PEERS | NEEDS_ZSHARD, LAYERS = 6 * KINDS };

/* The late rank posts only after the others have overwritten every input. */
static void overwrite_after_each_post(struct plan (*plan_of)(int), int late_rank)
{
    struct trial *trials[LAYERS];

    turn_begin(world_rank == late_rank);
    for (int i = 0; i < LAYERS; i++) {
        trials[i] = trial_create(plan_of(i));
        trial_post(trials[i]);
        trial_overwrite_input(trials[i]);
    }
    turn_end(world_rank == late_rank, 2);
    for (int i = LAYERS - 1; i >= 0; i--) {
        trial_finish(trials[i]);
    }
}

static struct plan small_plan(int nth)
{
    static const int counts[] = {1, 25, 1024};

    return plan_pending(nth, counts[nth % LENGTH(counts)]);
}

static struct plan large_plan(int nth)
{
    static const int counts[] = {1025, 16385, 50021};

    return plan_pending(nth, counts[nth % LENGTH(counts)]);
}

/* Small posts usually need no bucket, but there are more of them here than slots. */
CASE(buckets, small_send_buffers_are_free_after_the_post, NEEDS_ZSHARD)
{
    overwrite_after_each_post(small_plan, 0);
}

CASE(buckets, large_send_buffers_are_free_after_the_post, NEEDS_ZSHARD)
{
    uint64_t taken = counter_read(BUCKETS);
    uint64_t overflows = counter_read(BUCKET_OVERFLOWS);

    overwrite_after_each_post(large_plan, world_size - 1);
    CHECK(world_rank == world_size - 1 || counter_read(BUCKETS) > taken);
    CHECK(counter_read(BUCKET_OVERFLOWS) == overflows);
}

static MPI_Datatype strided;

static struct plan strided_plan(int nth)
{
    struct plan plan = plan_pending(nth, nth % 3 ? 2 : 5003);

    plan.type = strided;
    plan.operation = USER_ORDERED;
    return plan;
}

CASE(buckets, strided_send_buffers_are_free_after_the_post, NEEDS_ZSHARD)
{
    strided = type_strided(MPI_INT, 3);
    overwrite_after_each_post(strided_plan, 0);
    MPI_Type_free(&strided);
}

static struct plan flag_plan(int nth)
{
    return (struct plan){
        .kind = ALLREDUCE,
        .form = NONBLOCKING,
        .count = 1,
        .type = MPI_INT,
        .operation = nth % 2 ? MAX : MIN,
        .seed = nth,
    };
}

/* This one shape goes to libnbc. */
CASE(buckets, overflow_flag_is_free_after_the_post, NEEDS_ZSHARD)
{
    overwrite_after_each_post(flag_plan, 0);
}

/* Posts and waits overlap, so buckets are taken again while a slow peer still reads others. */
CASE(buckets, bucket_is_reused_only_after_its_readers_finish, PROMISE)
{
    enum { DEPTH = 3, STEPS = 60 };
    struct trial *window[DEPTH];

    for (int step = 0; step < STEPS + DEPTH; step++) {
        struct trial **trial = &window[step % DEPTH];

        if (step >= DEPTH) {
            trial_finish(*trial);
        }
        if (step < STEPS) {
            *trial = trial_create(plan_pending(step, 10007));
            trial_post(*trial);
            trial_overwrite_input(*trial);
        }
    }
}

/* With a core each, such posts feed each other, or give that up. test/sim/algorithms/feeding.c
 * forces both. */
CASE(buckets, send_buffers_are_free_when_all_ranks_post_at_once, PROMISE)
{
    for (int step = 0; step < 2 * KINDS; step++) {
        struct trial *trial = trial_create(plan_pending(step, step % 3 ? 70001 : 9001));

        trial_run((struct plan){.kind = BARRIER});
        trial_post(trial);
        trial_overwrite_input(trial);
        trial_finish(trial);
    }
}

CASE(buckets, blocking_calls_fill_no_buckets, NEEDS_ZSHARD)
{
    uint64_t taken = counter_read(BUCKETS);

    for (int kind = 0; kind < KINDS; kind++) {
        trial_run((struct plan){.kind = kind, .count = 50021});
    }
    CHECK(counter_read(BUCKETS) == taken);
}

static void post_one_reduction(int bytes)
{
    trial_run((struct plan){
        .kind = ALLREDUCE, .form = NONBLOCKING, .count = bytes / 8, .type = MPI_UINT64_T});
}

CASE(large, steady_posts_reuse_their_buckets, PROMISE)
{
    post_one_reduction(MIB);

    uint64_t memory = counter_read(BUCKET_MEMORY);

    for (int step = 0; step < 24; step++) {
        post_one_reduction(MIB);
    }
    CHECK(counter_read(BUCKET_MEMORY) <= memory + (uint64_t)8 * MIB);
}

/* For a short coll_zshard_bucket_idle. Memory that is never given back ends in the time-out. */
CASE(idle, buckets_are_given_back_and_taken_again, PROMISE)
{
    for (int round = 0; round < 2; round++) {
        struct trial *trial = trial_create(plan_pending(REDUCE_SCATTER_BLOCK, MIB / 4));

        turn_begin(world_rank);
        trial_post(trial);
        trial_overwrite_input(trial);
        CHECK(world_rank == world_size - 1 || counter_read(BUCKET_MEMORY) >= MIB);
        turn_end(world_rank, world_size);
        trial_finish(trial);
        while (counter_read(BUCKET_MEMORY) > 0) {
            progress();
        }
    }
}

/* For a coll_zshard_bucket_limit of 2M or less. Past it MPI's ordinary rule holds, so the inputs
 * stay untouched; but posts still wait for nobody. */
CASE(capped, posts_past_the_cap_give_the_right_result, PROMISE)
{
    enum { COUNT = 2 * KINDS };
    struct trial *trials[COUNT];

    turn_begin(world_rank);
    for (int i = 0; i < COUNT; i++) {
        trials[i] = trial_create(plan_pending(i, i % KINDS == ALLREDUCE ? MIB : 100003));
        trial_post(trials[i]);
        CHECK(counter_read(BUCKET_MEMORY) <= (uint64_t)2 * MIB);
    }
    turn_end(world_rank, world_size);
    CHECK(counter_read(BUCKET_OVERFLOWS) >= 2);
    for (int i = 0; i < COUNT; i++) {
        trial_finish(trials[i]);
    }
}

/* Only rank 0 refills, before any other has posted. Its input is too large to go with a header. */
static void refill_without_bucket(struct plan plan, bool refills)
{
    struct trial *trial = trial_create(plan);

    /* Ragged blocks' sizes follow from the seed. */
    while (trial->counts[0] < plan.count) {
        trial_free(trial);
        plan.seed++;
        trial = trial_create(plan);
    }
    turn_begin(world_rank > 0);
    trial_post(trial);
    if (world_rank == 0 && refills) {
        trial_overwrite_input(trial);
    }
    turn_end(world_rank > 0, 2);

    int error = errors_class(call_wait(&trial->call));

    CHECK_THAT(error == (refills ? MPI_ERR_BUFFER : MPI_SUCCESS), "%s %s: class %d",
               form_names[plan.form], kind_names[plan.kind], error);
    CHECK(errors_take_count() == (error != MPI_SUCCESS));
    if (error == MPI_SUCCESS) {
        trial_check(trial);
    }
    trial_free(trial);
}

/* For a coll_zshard_bucket_limit of 0. */
CASE(refilled, a_send_buffer_without_a_bucket_is_an_error_on_all_ranks, PROMISE)
{
    MPI_Comm comm = errors_communicator("refilled");
    MPI_Datatype holes = type_strided(MPI_INT, 3);

    for (int nth = 0; nth < 4 * BARRIER; nth++) {
        struct plan plan = {.kind = nth % BARRIER,
                            .form = nth / BARRIER % 2 ? PERSISTENT : NONBLOCKING,
                            .comm = comm,
                            .count = 70001,
                            .seed = nth};

        if (nth >= 2 * BARRIER) {
            plan.type = holes;
            plan.count /= 3;
            plan.operation = USER_ORDERED;
        }
        refill_without_bucket(plan, true);
        if (plan.form == NONBLOCKING) {
            refill_without_bucket(plan, false);
        }
    }
    MPI_Type_free(&holes);
    MPI_Comm_free(&comm);
}

/* Stays outside MPI for longer than zshard goes by its last look at the memory. */
static void set_free_memory(int mebibytes_a_rank)
{
    const char *path = getenv("ZSHARD_TEST_MEMINFO");

    meet_outside_mpi();
    if (world_rank == 0) {
        FILE *file = path != NULL ? fopen(path, "w") : NULL;

        if (file == NULL) {
            die("cannot write ZSHARD_TEST_MEMINFO");
        }
        fprintf(file, "MemAvailable: %d kB\n", mebibytes_a_rank * world_size * KIB);
        fclose(file);
    }
    meet_outside_mpi();
    nanosleep(&(struct timespec){.tv_nsec = 150000000}, NULL);
}

static bool gets_bucket(int bytes)
{
    uint64_t overflows = counter_read(BUCKET_OVERFLOWS);

    post_one_reduction(bytes);
    return counter_read(BUCKET_OVERFLOWS) == overflows;
}

/* For a job that sees the file ZSHARD_TEST_MEMINFO as /proc/meminfo. */
CASE(free_memory, buckets_follow_it_as_it_fills_and_empties, PROMISE)
{
    set_free_memory(12);
    CHECK(!gets_bucket(6 * MIB));
    CHECK(gets_bucket(3 * MIB));
    set_free_memory(30);
    CHECK(gets_bucket(6 * MIB));

    /* Where memory is tight, the program may need it as soon as it leaves MPI. */
    trial_run((struct plan){.kind = BARRIER});
    CHECK(counter_read(BUCKET_MEMORY) <= (uint64_t)4 * MIB);
    set_free_memory(300);
    CHECK(gets_bucket(6 * MIB));
    trial_run((struct plan){.kind = BARRIER});
    CHECK(counter_read(BUCKET_MEMORY) >= (uint64_t)6 * MIB);

    /* The next post must not go by the bucket that it finds mapped. */
    set_free_memory(3);
    CHECK(!gets_bucket(6 * MIB));
    CHECK(counter_read(BUCKET_MEMORY) == 0);

    set_free_memory(300);
    CHECK(gets_bucket(6 * MIB));
    set_free_memory(3);
    progress();
    CHECK(counter_read(BUCKET_MEMORY) == 0);
}
