/* The guard makes a call wait only for what it must, and only so long. */
#include <stdlib.h>

#include "engine/state/process.h"
#include "test/sim/world/program.h"
#include "test/sim/world/step.h"

enum { SIZES = 3, CASES = 4 * SIZES, POLLS = 200, FEW = 1250, MANY = 10000 };

/* What each test's ranks start with. */
typedef struct {
    int rank, ranks;
    int variant; /* 0 to 3 */
    size_t count;
    uint32_t *heap;
    zs_sim_comm_t *a, *b;
} scene_t;

typedef struct {
    int index;
    void (*play)(const scene_t *scene);
} plan_t;

static const zs_sim_step_t barrier = {.collective = ZS_BARRIER};

static void stage(zs_sim_actor_t *self)
{
    static const size_t counts[SIZES] = {4, 1100, 8500};
    const plan_t *plan = self->argument;
    scene_t scene = {.rank = self->rank,
                     .ranks = self->ranks,
                     .variant = plan->index / SIZES % 4,
                     .count = counts[plan->index % SIZES],
                     .a = self->world,
                     .b = zs_sim_comm_open(1, NULL, self->ranks)};

    scene.heap = zs_sim_heap_create(self->rank, 8 * scene.count + 4 * (size_t)MANY);
    zs_sim_step_finish(zs_sim_step_post(scene.a, &barrier, NULL), ZS_OK);
    zs_sim_step_finish(zs_sim_step_post(scene.b, &barrier, NULL), ZS_OK);
    plan->play(&scene);
    zs_sim_comm_close(scene.b);
    free(scene.heap);
}

static void run(int index, void (*play)(const scene_t *scene), const char *may_say)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 2 + index % 2,
                                  .seed = index,
                                  .may_say = may_say,
                                  .argument = &(plan_t){index, play}},
               stage);
}

static zs_sim_step_t sum_at(size_t start, size_t count)
{
    return (zs_sim_step_t){.collective = ZS_ALLREDUCE,
                           .form = ZS_NONBLOCKING,
                           .count = count,
                           .in_place = true,
                           .output.start = start};
}

static void poll_for_a_while(void)
{
    for (int poll = 0; poll < POLLS; poll++) {
        zs_sim_progress();
    }
}

/* Rank 1 posts the first call only once the second is over. */
static void overtake(const scene_t *scene)
{
    size_t count = scene->count;
    zs_sim_step_t first = sum_at(0, count);
    zs_sim_step_t second = sum_at(count, count);

    if (scene->variant == 1) {
        first.output.stride = 2;
        second.output = (zs_sim_place_t){1, 2};
    } else if (scene->variant >= 2) {
        /* Two readers, or a writer of an input that has been copied. */
        first.in_place = second.in_place = false;
        first.input.start = 2 * count;
        second.input.start = scene->variant == 2 ? 2 * count : 3 * count;
        second.output.start = scene->variant == 2 ? count : 2 * count;
    }
    zs_sim_request_t *early =
        scene->rank != 1 ? zs_sim_step_post(scene->a, &first, scene->heap) : NULL;
    zs_sim_step_finish(zs_sim_step_post(scene->b, &second, scene->heap), ZS_OK);
    zs_sim_step_finish(early ? early : zs_sim_step_post(scene->a, &first, scene->heap), ZS_OK);
}

START_TEST(calls_that_do_not_conflict_never_wait_on_each_other)
{
    run(_i, overtake, NULL);
}
END_TEST

/* The free call is on the held one's team, and behind it. */
static void overtake_a_held_call(const scene_t *scene)
{
    zs_sim_step_t shared = sum_at(0, scene->count);
    zs_sim_step_t apart = sum_at(scene->count, scene->count);
    zs_sim_request_t *early =
        scene->rank != 1 ? zs_sim_step_post(scene->a, &shared, scene->heap) : NULL;
    zs_sim_request_t *held = zs_sim_step_post(scene->b, &shared, scene->heap);

    apart.form = scene->variant % 2 ? ZS_BLOCKING : ZS_NONBLOCKING;
    zs_sim_step_finish(
        zs_sim_step_post(scene->b, scene->variant < 2 ? &apart : &barrier, scene->heap), ZS_OK);
    zs_sim_step_finish(early ? early : zs_sim_step_post(scene->a, &shared, scene->heap), ZS_OK);
    zs_sim_step_finish(held, ZS_OK);
}

START_TEST(a_held_call_does_not_hold_up_its_team)
{
    run(_i, overtake_a_held_call, NULL);
}
END_TEST

/* Rank 0 posts one call first, and the others post it behind a stream that never runs dry. */
static void stream_past(const scene_t *scene)
{
    enum { WINDOW = 6, STREAM = 60 };
    zs_sim_step_t step = sum_at(0, scene->count);
    zs_sim_request_t *window[WINDOW] = {0};
    zs_sim_request_t *lone = NULL;
    int place = scene->rank == 0 ? 0 : 1 + scene->variant;

    for (int i = 0; i < STREAM + WINDOW; i++) {
        if (i == place) {
            lone = zs_sim_step_post(scene->a, &step, scene->heap);
        }
        if (i >= WINDOW) {
            zs_sim_step_finish(window[i % WINDOW], ZS_OK);
        }
        window[i % WINDOW] = i < STREAM ? zs_sim_step_post(scene->b, &step, scene->heap) : NULL;
        ZS_SIM_REQUIRE(i != 2 * WINDOW || lone->is_complete, "later calls keep passing one");
    }
    zs_sim_step_finish(lone, ZS_OK);
}

START_TEST(a_stream_of_new_calls_starves_no_call)
{
    run(_i, stream_past, NULL);
}
END_TEST

/* Returns the nodes of the table that the guard looked at. */
static uint64_t keep_pending(const scene_t *scene, size_t count)
{
    static zs_sim_request_t *requests[3][MANY];
    const zs_claims_t *claims = &zs_sim_self()->process->engine->guard.claims;
    uint64_t before = claims->visits;

    /* Rank 0 has all of them pending before any can end. */
    if (scene->rank != 0) {
        zs_sim_meet();
    }
    for (size_t i = 0; i < count; i++) {
        zs_sim_step_t step = sum_at(scene->variant == 0 ? 2 * i : 0, 2);
        if (scene->variant == 2) {
            step.in_place = false;
            step.input.start = 2;
        } else if (scene->variant == 3) {
            step.collective = ZS_ALLGATHER;
        }
        requests[scene->rank][i] = zs_sim_step_post(scene->a, &step, scene->heap);
    }
    if (scene->rank == 0) {
        zs_sim_meet();
    }
    for (size_t i = 0; i < count; i++) {
        zs_sim_step_finish(requests[scene->rank][i], ZS_OK);
    }
    return claims->visits - before;
}

static void scale_up(const scene_t *scene)
{
    uint64_t few = keep_pending(scene, FEW);
    uint64_t many = keep_pending(scene, MANY);

    /* Eight times the calls: n log n is 10.3 times the work, and a square 64 times. */
    ZS_SIM_REQUIRE(scene->rank != 0 || (few > 0 && many <= 12 * few && many <= 100 * (size_t)MANY),
                   "%zu visits for %d calls, and %zu for %d", (size_t)few, FEW, (size_t)many, MANY);
}

/* Disjoint, or on one buffer: in place, from a copied input, or repeating a gather. */
START_TEST(ten_thousand_pending_requests_cost_n_log_n)
{
    run(_i * SIZES, scale_up, ZS_SIM_NO_BUCKET);
}
END_TEST

/* The ranks share one order, so most retry requests name a call that has ended meanwhile. */
static void ask_retries_along_a_line(const scene_t *scene)
{
    keep_pending(scene, FEW);

    uint64_t visits = zs_sim_self()->process->engine->guard.visits;
    ZS_SIM_REQUIRE(visits <= FEW, "%zu visits along a line of %d calls", (size_t)visits, FEW);
}

START_TEST(a_retry_request_across_hosts_does_not_walk_the_line)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 3,
                                  .placement.machines = "aab",
                                  .seed = _i,
                                  .tick = 1e-4,
                                  .argument = &(plan_t){SIZES, ask_retries_along_a_line}},
               stage);
}
END_TEST

/* Rank 0 holds its call on `b` behind one that the others post late, so it asks for a retry. */
static void meet_a_retry_request(const scene_t *scene)
{
    static const zs_status_t errors[] = {ZS_ERR_COUNT, ZS_ERR_CALL, ZS_ERR_COUNT, ZS_ERR_CALL};
    zs_sim_step_t step = sum_at(0, scene->count);
    zs_sim_step_t odd = step;
    zs_sim_request_t *first = NULL;

    odd.count = scene->variant == 2 ? 0 : scene->count - 1;
    odd.collective = scene->variant == 1 ? ZS_BARRIER : ZS_ALLREDUCE;
    if (scene->variant == 3) {
        odd.collective = ZS_ALLGATHER;
        odd.in_place = false;
        odd.input.start = 4 * scene->count;
    }
    zs_sim_self()->process->engine->settings.empty_calls = true;
    if (scene->rank == 0) {
        first = zs_sim_step_post(scene->a, &step, scene->heap);
    }
    zs_sim_request_t *second =
        zs_sim_step_post(scene->b, scene->rank == 1 ? &odd : &step, scene->heap);
    poll_for_a_while();
    zs_sim_meet();
    first = first ? first : zs_sim_step_post(scene->a, &step, scene->heap);
    zs_sim_step_finish(second, errors[scene->variant]);
    zs_sim_step_finish(first, ZS_OK);
    for (size_t i = 0; i < 4 * scene->count; i++) {
        uint32_t sum = 0;
        for (int rank = 0; rank < scene->ranks; rank++) {
            sum += i < scene->count || rank == scene->rank ? zs_sim_first_word(rank, i) : 0;
        }
        ZS_SIM_REQUIRE(scene->heap[i] == sum, "word %zu is wrong", i);
    }
    zs_sim_step_finish(zs_sim_step_post(scene->b, &step, scene->heap), ZS_OK);
    ZS_SIM_REQUIRE(zs_sim_all_said("") == 1, "not one message");
}

START_TEST(a_mismatch_a_barrier_or_an_empty_call_may_meet_a_retry_request)
{
    run(_i, meet_a_retry_request, "mismatch in call 2 on \"comm 1\"");
}
END_TEST

/*
 * The program may reuse the output once the first gather is over. In place or not, the other two
 * must have taken what they need of it by then.
 */
static void repeat_thrice(const scene_t *scene)
{
    enum { GATHERS = 3 };
    size_t count = scene->count;
    size_t words = (size_t)scene->ranks * count;
    zs_sim_step_t step = {.collective = ZS_ALLGATHER,
                          .form = scene->variant & 2 ? ZS_PERSISTENT : ZS_NONBLOCKING,
                          .count = count,
                          .in_place = scene->variant & 1,
                          .input.start = 4 * count};
    zs_sim_request_t *gathers[GATHERS];

    if (scene->rank != 0) {
        zs_sim_meet();
    }
    for (int i = 0; i < GATHERS; i++) {
        gathers[i] = zs_sim_step_post(scene->a, &step, scene->heap);
    }
    if (scene->rank == 0) {
        zs_sim_meet();
    }
    zs_sim_step_finish(gathers[0], ZS_OK);
    for (size_t i = 0; i < words; i++) {
        size_t source = step.in_place ? i : step.input.start + i % count;
        ZS_SIM_REQUIRE(scene->heap[i] == zs_sim_first_word((int)(i / count), source),
                       "word %zu is wrong", i);
    }
    memset(scene->heap, 0, words * sizeof *scene->heap);
    zs_sim_step_finish(gathers[2], ZS_OK);
    zs_sim_step_finish(gathers[1], ZS_OK);
    for (size_t i = 0; i < words; i++) {
        ZS_SIM_REQUIRE(scene->heap[i] == 0, "a repeat wrote word %zu of a reused output", i);
    }
}

START_TEST(the_output_may_be_reused_after_the_first_of_three_gathers)
{
    run(_i, repeat_thrice, NULL);
}
END_TEST

static const void *watched_input;
static const zs_sim_request_t *overtaker;

/* Does what another thread's progress may do while this one fills a bucket. */
static void copy_slowly(void *to, const void *from, size_t bytes, const void *ahead)
{
    (void)ahead;
    while (from == watched_input && !overtaker->is_complete) {
        zs_sim_progress();
    }
    memcpy(to, from, bytes);
}

/* The second gather's end frees both a sum into another rank's shard, and the third's input. */
static void write_between_repeats(const scene_t *scene)
{
    static zs_memory_t memory;
    zs_settings_t *settings = &zs_sim_self()->process->engine->settings;
    size_t count = scene->count;
    zs_sim_step_t sum = sum_at(scene->rank == 0 ? count : 0, count);
    zs_sim_step_t gather = {.collective = ZS_ALLGATHER,
                            .form = ZS_NONBLOCKING,
                            .count = count,
                            .input.start = 4 * count};
    zs_sim_request_t *requests[4];

    if (scene->rank != 0) {
        zs_sim_meet();
    }
    for (int i = 0; i < 4; i++) {
        gather.in_place = i == 3;
        requests[i] =
            zs_sim_step_post(i == 2 ? scene->b : scene->a, i == 2 ? &sum : &gather, scene->heap);
    }
    if (scene->rank == 0) {
        memory = *settings->host_memory;
        memory.stream_copy = copy_slowly;
        settings->host_memory = &memory;
        settings->tuning.stream_threshold = 0;
        watched_input = scene->heap;
        overtaker = requests[2];
        zs_sim_meet();
    }
    for (int i = 3; i >= 0; i--) {
        zs_sim_step_finish(requests[i], ZS_OK);
    }
    for (size_t i = 0; i < (size_t)scene->ranks * count; i++) {
        ZS_SIM_REQUIRE(scene->heap[i] == zs_sim_first_word((int)(i / count), 4 * count + i % count),
                       "word %zu is wrong", i);
    }
}

START_TEST(a_repeat_sees_a_write_that_ends_while_its_input_is_copied)
{
    run(_i, write_between_repeats, NULL);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("guard_waits");
    TCase *tests = tcase_create("guard_waits");
    TCase *across = zs_sim_across_hosts(suite);

    tcase_add_loop_test(tests, calls_that_do_not_conflict_never_wait_on_each_other, 0, CASES);
    tcase_add_loop_test(tests, a_held_call_does_not_hold_up_its_team, 0, CASES);
    tcase_add_loop_test(tests, a_stream_of_new_calls_starves_no_call, 0, CASES);
    tcase_add_loop_test(tests, ten_thousand_pending_requests_cost_n_log_n, 0, 4);
    tcase_add_loop_test(tests, a_retry_request_across_hosts_does_not_walk_the_line, 0, 2);
    tcase_add_loop_test(tests, a_mismatch_a_barrier_or_an_empty_call_may_meet_a_retry_request, 0,
                        CASES);
    tcase_add_loop_test(tests, the_output_may_be_reused_after_the_first_of_three_gathers, 0,
                        4 * CASES);
    tcase_add_loop_test(tests, a_repeat_sees_a_write_that_ends_while_its_input_is_copied, 0, CASES);
    tcase_add_loop_test(across, calls_that_do_not_conflict_never_wait_on_each_other, 0, CASES);
    tcase_add_loop_test(across, a_held_call_does_not_hold_up_its_team, 0, CASES);
    tcase_add_loop_test(across, a_stream_of_new_calls_starves_no_call, 0, CASES);
    tcase_add_loop_test(across, a_mismatch_a_barrier_or_an_empty_call_may_meet_a_retry_request, 0,
                        CASES);
    tcase_add_loop_test(across, the_output_may_be_reused_after_the_first_of_three_gathers, 0,
                        4 * CASES);
    suite_add_tcase(suite, tests);
    return suite;
}
