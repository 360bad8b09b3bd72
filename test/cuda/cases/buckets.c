/* Promise 2 on a device: each bucket has its own finish event, and idle ones are given back. The
 * cases of test/mpi/promises/buckets.c, run on device memory, hold the rest. */
#include "../harness/watch.h"

static struct trial *post_and_overwrite(struct plan plan)
{
    struct trial *trial = trial_create(plan_in(&on_own_device, plan));

    trial_post(trial);
    trial_overwrite_input(trial);
    return trial;
}

static struct plan gradient_bucket(MPI_Comm comm, int seed)
{
    return (struct plan){
        .kind = ALLREDUCE, .form = NONBLOCKING, .comm = comm, .count = MIB / 4, .seed = seed};
}

/* Rank 0 posts the first call only at the end, so the others' oldest bucket stays in use. */
CASE(device_buckets, finished_ones_are_reused_while_another_is_stalled, ON_GPUS)
{
    enum { WARM_UPS = 3, STEPS = 24 };
    struct trial *stalled = NULL;
    uint64_t memory = 0;
    MPI_Comm comm;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Barrier(comm);

    struct path_mark mark = path_begin(ON_DEVICES);

    if (world_rank != 0) {
        stalled = post_and_overwrite(gradient_bucket(comm, STEPS));
    }
    for (int step = 0; step < STEPS; step++) {
        trial_finish(post_and_overwrite(gradient_bucket(MPI_COMM_WORLD, step)));
        if (step < WARM_UPS) {
            memory = counter_read(DEVICE_MEMORY);
        }
        CHECK(memory >= MIB && counter_read(DEVICE_MEMORY) <= memory);
        meet_in_progress();
    }
    if (world_rank == 0) {
        stalled = post_and_overwrite(gradient_bucket(comm, STEPS));
    }
    trial_finish(stalled);
    path_end(mark, STEPS + 1, "every step");
    MPI_Comm_free(&comm);
}

/* All posts share one send buffer, which the next step's gradients overwrite in stream 0. */
CASE(device_buckets, one_send_buffer_is_refilled_for_many_pending_calls, ON_GPUS)
{
    enum { STEPS = 20 };
    struct buffer gradients = buffer_create_in(&on_own_device, MPI_UNSIGNED, LARGE, 0);
    struct path_mark mark = path_begin(ON_DEVICES);
    struct trial *trials[STEPS];

    turn_begin(world_rank);
    for (int step = 0; step < STEPS; step++) {
        struct plan plan = {.kind = ALLREDUCE, .form = NONBLOCKING, .count = LARGE, .seed = step};

        plan.input_place = &in_host_memory;
        plan.output_place = &on_own_device;
        trials[step] = trial_create(plan);
        buffer_write(&gradients, 0, LARGE, trials[step]->call.send);
        trials[step]->call.send = buffer_address(&gradients, 0);
        trial_post(trials[step]);
    }
    turn_end(world_rank, world_size);
    for (int step = STEPS - 1; step >= 0; step--) {
        trial_finish(trials[step]);
    }
    path_end(mark, STEPS, "every step");
    buffer_free(&gradients);
}

/* A bucket would fit, but leave the program less than twice as much. */
CASE(device_buckets, leave_most_of_a_nearly_full_device_to_the_program, ON_STAND_IN)
{
    enum { BYTES = 3 * MIB };

    for (size_t times = 2; times <= 4; times += 2) {
        struct place place = place_in_new_context(0);
        struct plan plan = {.kind = BCAST, .form = NONBLOCKING, .count = BYTES / 4};

        /* zshard notes the device's whole size before it shrinks. */
        trial_run(plan_in(&place, (struct plan){.kind = ALLREDUCE, .count = SMALL}));

        struct trial *trial = trial_create(plan_in(&place, plan));
        CUdevice device = device_of(&place);
        uint64_t overflows = counter_read(BUCKET_OVERFLOWS);
        uint64_t before = stand_in->counts().device_bytes[device];

        stand_in->limit_memory(device, before + times * BYTES);
        turn_begin(world_rank);
        trial_post(trial);

        uint64_t taken = stand_in->counts().device_bytes[device] - before;

        CHECK_THAT(world_rank != 0 || (taken >= BYTES) == (times > 3), "%zu times", times);
        CHECK(taken <= times * BYTES / 3);
        trial_overwrite_input(trial);
        turn_end(world_rank, world_size);
        trial_finish(trial);
        stand_in->limit_memory(device, 0);
        CHECK(counter_read(BUCKET_OVERFLOWS) == overflows);
        context_destroy(&place);
    }
}

/* For a short coll_zshard_bucket_idle. Memory that is never given back ends in the time-out, and
 * the stand-in fails the job if any is freed while a peer still has it open. */
CASE(device_idle, memory_is_given_back_and_taken_again, ON_GPUS)
{
    devices_open();
    for (int round = 0; round < 2; round++) {
        struct plan blocking = {.kind = ALLGATHER, .count = LARGE};
        struct path_mark mark = path_begin(ON_DEVICES);

        trial_run(plan_in(&on_own_device, blocking));

        struct trial *trial = post_and_overwrite(gradient_bucket(MPI_COMM_WORLD, round));

        CHECK(counter_read(DEVICE_MEMORY) >= MIB);
        trial_finish(trial);
        path_end(mark, 2, "both calls");
        while (counter_read(DEVICE_MEMORY) > 0) {
            progress();
        }
        CHECK(stand_in == NULL || stand_in->counts().device_bytes[device_of(&on_own_device)] == 0);
        meet_in_progress();
    }
}
