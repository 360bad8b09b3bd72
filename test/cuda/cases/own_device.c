/* Promise 4: work stays on the buffer's own device, and the caller's context is as it was. */
#include "../../mpi/harness/datatypes.h"
#include "../harness/watch.h"

#include <pthread.h>

/* Through slots, on the devices, and staged with holes: each has resources of its own. */
static void run_every_path(const struct place *place, int nth)
{
    struct plan plan = plan_in(place, (struct plan){.form = nth % FORMS, .root = nth, .seed = nth});

    plan.kind = nth % BARRIER;
    plan.count = SMALL;
    path_run(STAGED, plan);
    plan.count = LARGE;
    path_run(ON_DEVICES, plan);
    plan.kind = ALLREDUCE;
    plan.count = LARGE / 3;
    plan.operation = USER_ORDERED;
    plan.type = type_strided(MPI_INT, 3);
    path_run(STAGED, plan);
    MPI_Type_free(&plan.type);
    devices_check_untouched();
}

static void check_current(CUcontext expected)
{
    CUcontext current;

    MUST(cuCtxGetCurrent(&current));
    CHECK_THAT(current == expected, "the current context is %p, not %p", (void *)current,
               (void *)expected);
}

/*
 * The fifth bug (PyTorch PR 5655): the weights are on GPU 4, the calling thread has never chosen a
 * device, and so a staging buffer lands on GPU 0. Run first, while only one device has a context.
 */
CASE(own_device, no_staging_on_device_0_when_no_context_is_current, ON_GPUS)
{
    devices_initialise();
    context_switch(NULL);
    for (int nth = 0; nth < 2 * BARRIER; nth++) {
        run_every_path(&(struct place){.kind = PLAIN + nth % (MEMORY_KINDS - PLAIN)}, nth);
        check_current(NULL);
    }
}

CASE(own_device, nothing_lands_on_the_device_that_is_current, ON_STAND_IN)
{
    struct place other = place_in_new_context(1);
    CUcontext before = context_switch(other.context);
    uint64_t bytes = stand_in->counts().device_bytes[device_of(&other)];

    for (int nth = 0; nth < 2 * BARRIER; nth++) {
        run_every_path(&(struct place){.kind = PLAIN + nth % (MEMORY_KINDS - PLAIN)}, nth);
    }
    CHECK(devices_usable() == 1 || stand_in->counts().device_bytes[device_of(&other)] <= bytes);
    context_switch(before);
}

CASE(own_device, the_stack_of_contexts_is_as_it_was, ON_GPUS)
{
    enum { DEPTH = 3 };
    CUcontext stack[DEPTH] = {context_of(&on_own_device), place_in_new_context(0).context,
                              place_in_new_context(1).context};
    CUcontext before = context_switch(NULL);

    for (int depth = 0; depth < DEPTH; depth++) {
        MUST(cuCtxPushCurrent(stack[depth]));
        run_every_path(&on_own_device, depth);
        check_current(stack[depth]);
    }
    for (int depth = DEPTH - 1; depth >= 0; depth--) {
        CUcontext popped;

        MUST(cuCtxPopCurrent(&popped));
        CHECK(popped == stack[depth]);
    }
    check_current(NULL);
    context_switch(before);
}

/* The context that is current is the one of the call before. */
CASE(own_device, the_device_changes_between_calls, ON_GPUS)
{
    CUcontext before = context_switch(context_of(&on_own_device));

    for (int nth = 0; nth < 2 * BARRIER; nth++) {
        struct place place = {.kind = PLAIN + nth % 3, .nth_device = nth * (1 + world_rank % 2)};

        run_every_path(&place, nth);
        context_switch(context_of(&place));
    }
    context_switch(before);
}

static void run_pending_calls(enum path path, const struct place *places, int place_count)
{
    enum { COUNT = 2 * BARRIER };
    struct path_mark mark = path_begin(path);
    struct trial *trials[COUNT];

    turn_begin(world_rank);
    for (int i = 0; i < COUNT; i++) {
        struct plan plan = {.kind = i % BARRIER, .form = NONBLOCKING, .count = LARGE, .seed = i};

        trials[i] = trial_create(plan_in(&places[(i + world_rank) % place_count], plan));
        trial_post(trials[i]);
        trial_overwrite_input(trials[i]);
    }
    turn_end(world_rank, world_size);
    for (int i = 0; i < COUNT; i++) {
        trial_finish(trials[i]);
    }
    path_end(mark, COUNT, "pending calls");
    devices_check_untouched();
}

CASE(own_device, pending_calls_on_several_devices, ON_GPUS)
{
    const struct place places[] = {
        on_own_device, {.kind = POOLED, .nth_device = 1}, {.kind = MANAGED, .nth_device = 2}};

    run_pending_calls(ON_DEVICES, places, LENGTH(places));
}

CASE(own_device, pending_calls_in_several_contexts_of_one_device, ON_GPUS)
{
    const struct place places[] = {on_own_device, place_in_new_context(0), place_in_new_context(0)};

    run_pending_calls(ON_DEVICES_OR_STAGED, places, LENGTH(places));
    context_destroy(&places[1]);
    context_destroy(&places[2]);
}

/* Run first: the device's primary context must not be woken for a buffer that is not in it. */
CASE(own_context, a_context_of_the_programs_own_is_the_only_one_used, ON_GPUS)
{
    struct place place = place_in_new_context(0);
    unsigned flags;
    int active;

    for (int nth = 0; nth < BARRIER; nth++) {
        run_every_path(&place, nth);
    }

    /* These belong to no context, so zshard takes the current one. */
    context_switch(place.context);
    for (place.kind = POOLED; place.kind <= VIRTUAL; place.kind++) {
        run_every_path(&place, place.kind);
    }
    context_switch(NULL);
    MUST(cuDevicePrimaryCtxGetState(device_of(&place), &flags, &active));
    CHECK(!active);
    context_destroy(&place);
}

static void *post_without_context(void *trial)
{
    trial_post(trial);
    check_current(NULL);
    return NULL;
}

static void *finish_without_context(void *trial)
{
    trial_finish(trial);
    check_current(NULL);
    return NULL;
}

static void in_new_thread(void *(*body)(void *), struct trial *trial)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, body, trial) != 0) {
        die("cannot start a thread");
    }
    pthread_join(thread, NULL);
}

CASE(own_device_threads, one_new_thread_posts_and_another_waits, ON_GPUS)
{
    devices_open();
    for (int nth = 0; nth < BARRIER * FORMS; nth++) {
        struct place place = {.kind = PLAIN + nth % (MEMORY_KINDS - PLAIN), .nth_device = nth / 9};
        struct plan plan = {.kind = nth % BARRIER, .form = nth / BARRIER, .count = LARGE};
        struct trial *trial = trial_create(plan_in(&place, plan));
        struct path_mark mark = path_begin(ON_DEVICES);

        in_new_thread(post_without_context, trial);
        in_new_thread(finish_without_context, trial);
        path_end(mark, 1, kind_names[plan.kind]);
        devices_check_untouched();
    }
}
