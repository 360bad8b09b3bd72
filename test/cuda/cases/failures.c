/* A driver error on one rank is an MPI error on all, with one message, and the next call works. */
#include "../../mpi/harness/datatypes.h"
#include "../../mpi/harness/errors.h"
#include "../../mpi/harness/messages.h"
#include "../harness/watch.h"

#include <stdio.h>
#include <string.h>

enum freshness {
    WARM,
    COLD,     /* each attempt is the first call in a context of the failing rank */
    COLD_KEPT /* and the contexts live on, so that what leaked in them shows at the end */
};

struct story {
    struct plan plan;
    enum path path; /* of a call in which nothing fails */
    enum freshness freshness;
    bool peers_use_host; /* only the failing rank has device memory */
    bool is_repeat;      /* of a gather that has ended, but is still pending */
};

static int failing_rank(void)
{
    return world_size / 2;
}

static const char *collective_name(enum kind kind)
{
    if (GATHERS & 1U << kind) {
        return "allgather";
    }
    return kind == REDUCE_SCATTER_BLOCK ? "reduce_scatter" : kind_names[kind];
}

static int post_and_wait(struct call *call)
{
    int error = call_post(call);

    MPI_Error_class(error == MPI_SUCCESS ? call_wait(call) : error, &error);
    return error;
}

static void check_message(const struct plan *plan, const char *function, const char *error)
{
    char text[256];
    int length = snprintf(text, sizeof(text), "zshard: rank %d of \"model\": %s failed", world_rank,
                          function);

    CHECK_PRINTED(1, text);

    /* It is this one that tells the device. */
    if (strcmp(function, "cuPointerGetAttributes") != 0) {
        snprintf(text + length, sizeof(text) - (size_t)length, " on device %d in this %s: %s",
                 device_of(plan->output_place), collective_name(plan->kind), error);
        CHECK_PRINTED(1, text);
    }
}

/* The others may have left a broadcast from host memory, or libnbc's reduction of one int. */
static bool may_fail_alone(const struct story *story)
{
    return story->plan.count == 1 || (story->plan.kind == BCAST && story->peers_use_host &&
                                      story->plan.root != failing_rank() && !on_many_hosts);
}

static void check_errors_agree(const struct story *story, int error, const char *what)
{
    int errors[MAX_RANKS];

    share_with_all(error, errors);
    CHECK_THAT(error == MPI_SUCCESS || error == MPI_ERR_OTHER, "%s: error class %d", what, error);
    CHECK_THAT(error == errors[failing_rank()] || (may_fail_alone(story) && error == MPI_SUCCESS),
               "%s: error class %d, but %d on the failing rank", what, error,
               errors[failing_rank()]);
}

/* A failed call may have written part of its result, but nothing else. */
static void check_only_the_result_was_written(struct trial *trial)
{
    enum kind kind = trial->plan.kind;
    bool holds_all =
        kind == ALLGATHER || (kind == REDUCE_SCATTER_BLOCK && trial->input.memory == NULL);
    int count = trial->call.count * (holds_all ? world_size : 1);
    void *ignored = memory_allocate(&in_host_memory, call_bytes(&trial->call));

    buffer_read(&trial->output, 0, count, ignored);
    CHECK(buffer_is_intact(&trial->output) && buffer_is_intact(&trial->input));
    memory_free(ignored);
}

static bool is_on_host(const struct story *story)
{
    return story->peers_use_host && world_rank != failing_rank();
}

/* Open MPI frees a request whose wait gives an error, a persistent one too. */
static void run_again(const struct story *story, struct trial *trial, bool any_failed,
                      const char *what)
{
    enum path path = story->freshness == WARM ? story->path : ON_DEVICES_OR_STAGED;
    struct path_mark mark = path_begin(is_on_host(story) ? HOST_ONLY : path);

    if (any_failed) {
        call_free(&trial->call);
    }
    trial_refill(trial);
    CHECK_THAT(post_and_wait(&trial->call) == MPI_SUCCESS, "%s: the next call failed", what);
    path_end(mark, 1, what);
    trial_check(trial);
}

/* No push was left without its pop. */
static void check_only_context(CUcontext context, const char *what)
{
    CHECK_THAT(context_switch(NULL) == context && context_switch(context) == NULL,
               "%s: the stack of contexts has changed", what);
}

static struct call post_first_gather(const struct trial *trial)
{
    struct call call = trial->call;

    call.form = NONBLOCKING;
    CHECK(call_post(&call) == MPI_SUCCESS);
    call_await_status(&call);
    return call;
}

/* Returns whether the call had an nth call of the driver. */
static bool fail_nth(const struct story *story, int nth, int *error_count)
{
    bool fails = world_rank == failing_rank();
    bool is_cold = story->freshness != WARM && fails;
    struct place place = is_cold ? place_in_new_context(0) : on_own_device;
    struct plan plan = plan_in(is_on_host(story) ? &in_host_memory : &place, story->plan);
    char what[128];

    plan.seed = nth;

    struct trial *trial = trial_create(plan);
    CUcontext before = context_switch(context_of(&place));
    struct call first = story->is_repeat ? post_first_gather(trial) : (struct call){0};
    struct path_mark mark = path_begin(is_on_host(story) ? HOST_ONLY : story->path);

    messages_begin();
    stand_in->fail(NULL, fails ? (uint64_t)nth : 0, CUDA_ERROR_UNKNOWN);

    int error = post_and_wait(&trial->call);
    const char *function = fails ? stand_in->failed() : NULL;

    stand_in->fail(NULL, 0, CUDA_SUCCESS);
    messages_end();
    snprintf(what, sizeof(what), "%s %s of %d, call %d (%s)", form_names[plan.form],
             kind_names[plan.kind], plan.count, nth, function != NULL ? function : "not here");
    CHECK(call_wait(&first) == MPI_SUCCESS);
    check_only_context(context_of(&place), what);
    check_errors_agree(story, error, what);
    if (fails) {
        CHECK_THAT(messages_count(" failed") == (error != MPI_SUCCESS), "%s: messages", what);
        if (error != MPI_SUCCESS && CHECK_THAT(function != NULL, "%s: a stray error", what)) {
            check_message(&plan, function, "CUDA_ERROR_UNKNOWN");
        }
    }
    if (error == MPI_SUCCESS) {
        trial_check(trial);
    } else {
        check_only_the_result_was_written(trial);
    }

    bool was_hit = sum_over_ranks(function != NULL) > 0;
    bool any_failed = sum_over_ranks(error != MPI_SUCCESS) > 0;

    if (!was_hit) {
        path_end(mark, 1, what);
    }
    *error_count += story->plan.kind == BCAST ? any_failed : error != MPI_SUCCESS;
    run_again(story, trial, any_failed, what);
    trial_free(trial);
    context_switch(before);
    if (is_cold && story->freshness == COLD) {
        context_destroy(&place);
    }
    return was_hit;
}

/* Of each driver call in turn, until the collective ends before its turn has come. */
static void sweep(struct story story)
{
    MPI_Comm comm = errors_communicator("model");
    int errors = 0;

    devices_open();
    story.plan.comm = comm;
    if (story.freshness == WARM) {
        trial_run(plan_in(is_on_host(&story) ? &in_host_memory : &on_own_device, story.plan));
    }
    for (int nth = 1; fail_nth(&story, nth, &errors);) {
        nth++;
    }
    CHECK(errors > 0);
    MPI_Comm_free(&comm);
}

static void sweep_collectives(struct story story)
{
    static const enum kind kinds[] = {ALLGATHER, REDUCE_SCATTER_BLOCK, ALLREDUCE, BCAST, BCAST};

    for (int nth = 0; nth < LENGTH(kinds) * FORMS; nth++) {
        story.plan.kind = kinds[nth % LENGTH(kinds)];
        story.plan.form = nth / LENGTH(kinds);
        story.plan.placement = nth % 2 ? IN_PLACE : SEPARATE;
        story.plan.root = nth % LENGTH(kinds) % 2 ? 0 : failing_rank();
        sweep(story);
    }
}

/* A few chunks of the size that failures.test sets, and too much to ride with the summaries. */
enum { CHUNKS = 17 * KIB };

CASE(failures, of_each_call_in_a_small_collective, ON_STAND_IN)
{
    sweep_collectives((struct story){.plan = {.count = SMALL}, .path = STAGED});
}

CASE(failures, of_each_call_in_a_large_collective, ON_STAND_IN)
{
    sweep_collectives((struct story){.plan = {.count = CHUNKS}, .path = ON_DEVICES});
}

CASE(failures, reach_ranks_that_use_host_memory, ON_STAND_IN)
{
    sweep_collectives(
        (struct story){.plan = {.count = CHUNKS}, .path = STAGED, .peers_use_host = true});
}

CASE(failures, of_each_call_in_a_user_operation_with_holes, ON_STAND_IN)
{
    struct story story = {
        .plan = {.kind = ALLREDUCE, .count = CHUNKS / 3, .operation = USER_ORDERED},
        .path = STAGED};

    story.plan.type = type_strided(MPI_INT, 3);
    for (story.plan.form = 0; story.plan.form < PERSISTENT; story.plan.form++) {
        sweep(story);
    }
    MPI_Type_free(&story.plan.type);
}

CASE(failures, of_each_call_in_a_repeated_gather, ON_STAND_IN)
{
    struct story story = {.plan = {.kind = ALLGATHER, .count = CHUNKS},
                          .path = ON_DEVICES_OR_STAGED,
                          .is_repeat = true};

    for (story.plan.form = 0; story.plan.form < PERSISTENT; story.plan.form++) {
        sweep(story);
    }
}

CASE(failures, of_each_call_in_the_one_int_reduction, ON_STAND_IN)
{
    struct story story = {
        .plan = {.kind = ALLREDUCE, .form = NONBLOCKING, .count = 1, .type = MPI_INT},
        .path = STAGED};

    for (story.plan.operation = MAX; story.plan.operation <= MIN; story.plan.operation++) {
        story.peers_use_host = story.plan.operation == MIN;
        sweep(story);
    }
}

/* Streams, events, kernels and memory are made in a context's first call. Run first. */
CASE(cold_failures, of_each_call_while_a_context_is_set_up, ON_STAND_IN)
{
    struct story story = {
        .plan = {.kind = ALLREDUCE, .count = 2 * KIB}, .path = ON_DEVICES, .freshness = COLD};

    sweep(story);
    story.plan.form = NONBLOCKING;
    sweep(story);

    /* Holes make a staged call load the kernels too. */
    story.plan.kind = ALLGATHER;
    story.plan.type = type_strided(MPI_INT, 1);
    story.path = STAGED;
    story.freshness = COLD_KEPT;
    story.peers_use_host = true;
    sweep(story);
    MPI_Type_free(&story.plan.type);
}

/* The program's own work writes to memory that it has unmapped meanwhile. */
static void poison(const struct place *place)
{
    struct place pooled = {.kind = POOLED, .context = place->context};
    CUcontext before = context_switch(place->context);
    CUdeviceptr address;
    CUstream stream;

    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    address = (CUdeviceptr)memory_allocate(&pooled, KIB);
    CHECK(stand_in->hold(stream) == CUDA_SUCCESS);
    MUST(cuMemsetD8Async(address, 0, KIB, stream));
    memory_free((void *)address);
    stand_in->release();
    CHECK(driver.cuStreamSynchronize(stream) == CUDA_ERROR_ILLEGAL_ADDRESS);
    stand_in->forgive();
    context_switch(before);
}

/* Run first. */
CASE(poisoned, context_fails_every_call_and_spares_the_others, ON_STAND_IN)
{
    enum { COUNT = 4 * FORMS };
    static const enum kind kinds[] = {ALLGATHER, ALLREDUCE};
    bool fails = world_rank == failing_rank();
    MPI_Comm comm = errors_communicator("model");
    struct place place = place_in_new_context(0);
    struct plan plan = plan_in(&place, (struct plan){.comm = comm, .count = LARGE});
    struct trial *trials[COUNT];

    path_run_all(ON_DEVICES, plan, 1 << ALLREDUCE);
    for (int i = 0; i < COUNT; i++) {
        plan.kind = kinds[i % 2];
        plan.count = i / 2 % 2 ? SMALL : LARGE;
        plan.form = i / 4;
        trials[i] = trial_create(plan);
        trial_settle(trials[i]);
    }
    if (fails) {
        poison(&place);
    }
    for (int i = 0; i < COUNT; i++) {
        messages_begin();
        CHECK(errors_run(&trials[i]->call) == MPI_ERR_OTHER);
        messages_end();
        CHECK_PRINTED(1, ": CUDA_ERROR_ILLEGAL_ADDRESS");
    }

    /* A poisoned context frees nothing but all at once. */
    context_destroy(&place);
    for (int i = 0; i < COUNT; i++) {
        trial_free(trials[i]);
    }
    plan = (struct plan){.comm = comm, .count = LARGE};
    path_run_all(HOST_ONLY, plan_in(&in_host_memory, plan), ALL_DATA);
    path_run_all(ON_DEVICES, plan_in(&on_own_device, plan), ALL_DATA);
    MPI_Comm_free(&comm);
}
