/* One gather per parameter. programs.c mixes repeats with everything else. */
#include "engine/core/post/small.h"
#include "test/sim/world/program.h"

enum { RANKS = 3, SIZES = 3, CASES = 4 * SIZES };

static void without_buckets(int rank, zs_settings_t *settings)
{
    (void)rank;
    settings->bucket_limit = 0;
}

/* Every size, in place or not, from buckets or through pipes. */
static void run(int index, zs_sim_body_fn *body)
{
    static const size_t counts[SIZES] = {40, 5000, 70000};
    zs_sim_spec_t spec = {.collective = ZS_ALLGATHER,
                          .form = ZS_NONBLOCKING,
                          .count = counts[index / 4],
                          .in_place = index & 2};

    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS,
                                  .seed = index,
                                  .tune = index & 1 ? without_buckets : NULL,
                                  .may_say = ZS_SIM_NO_BUCKET,
                                  .argument = &spec},
               body);
}

static void repeat(zs_sim_trial_t *first, uint64_t changed, size_t unwritten_shards)
{
    const zs_sim_actor_t *self = zs_sim_self();
    const zs_sim_spec_t *spec = self->argument;
    zs_sim_trial_t *second = zs_sim_trial_repeat(first, ZS_NONBLOCKING, changed);

    zs_sim_trial_start(second);
    zs_sim_finish(second);
    zs_sim_trial_wait(first);
    zs_sim_trial_destroy(first);
    uint64_t unwritten = zs_engine_counter(self->process->engine, ZS_COUNT_UNWRITTEN_BYTES);
    ZS_SIM_REQUIRE(unwritten == unwritten_shards * spec->count, "%zu bytes were left unwritten",
                   (size_t)unwritten);
}

static void repeat_unchanged(zs_sim_actor_t *self)
{
    repeat(zs_sim_post(self->world, self->argument), 0, RANKS);
}

START_TEST(an_unchanged_repeat_writes_nothing)
{
    run(_i, repeat_unchanged);
}
END_TEST

static void change_one_shard(zs_sim_actor_t *self)
{
    repeat(zs_sim_post(self->world, self->argument), 1 << 1, RANKS - 1);
}

START_TEST(a_repeat_writes_only_the_shard_that_changed)
{
    run(_i / 2 * 4 + _i % 2, change_one_shard);
}
END_TEST

static void wait_on_one_rank(zs_sim_actor_t *self)
{
    zs_sim_trial_t *first = zs_sim_post(self->world, self->argument);

    if (self->rank == 0) {
        zs_sim_trial_wait(first);
    }
    repeat(first, 0, self->rank == 0 ? 0 : RANKS);
}

START_TEST(each_receiver_decides_alone_whether_a_gather_repeats)
{
    run(_i, wait_on_one_rank);
}
END_TEST

/* As after MPI_Request_get_status. */
static void reuse_output_unseen(zs_sim_actor_t *self)
{
    zs_sim_trial_t *first = zs_sim_post(self->world, self->argument);

    if (self->rank == 1) {
        while (!zs_sim_trial_is_complete(first)) {
            zs_sim_progress();
        }
        zs_sim_trial_spoil_output(first);
    }
    repeat(first, 0, self->rank == 1 ? 0 : RANKS);
}

START_TEST(a_repeat_trusts_only_what_the_output_holds)
{
    run(_i / 2 * 4 + _i % 2, reuse_output_unseen);
}
END_TEST

static void share_one_output(zs_sim_actor_t *self)
{
    enum { REQUESTS = 20 };
    zs_sim_trial_t *first = zs_sim_post(self->world, self->argument);
    zs_sim_trial_t *requests[REQUESTS];

    zs_sim_trial_wait(first);
    for (int i = 0; i < REQUESTS; i++) {
        requests[i] = zs_sim_trial_repeat(first, ZS_PERSISTENT, (uint64_t)i);
    }
    for (int i = 0; i < 2 * REQUESTS; i++) {
        zs_sim_trial_start(requests[i % REQUESTS]);
        zs_sim_trial_wait(requests[i % REQUESTS]);
        zs_sim_trial_check(requests[i % REQUESTS]);
        size_t kept = self->world->team->gathers.count;
        ZS_SIM_REQUIRE(kept <= 2, "a start must look at %zu gathers", kept);
    }
    for (int i = 0; i < REQUESTS; i++) {
        zs_sim_trial_destroy(requests[i]);
    }
    zs_sim_trial_destroy(first);
}

START_TEST(inactive_requests_on_one_output_cost_a_start_nothing)
{
    run(_i / 2 * 4 + _i % 2, share_one_output);
}
END_TEST

static bool takes_small_path(zs_sim_trial_t *trial)
{
    zs_call_find_devices(zs_sim_trial_call(trial));
    bool applies = zs_small_is_open(zs_sim_trial_call(trial));

    zs_sim_trial_destroy(trial);
    return applies;
}

static void call_beside_a_gather(zs_sim_actor_t *self)
{
    zs_sim_spec_t spec = {.collective = ZS_ALLGATHER, .form = ZS_PERSISTENT, .count = 8};
    zs_sim_trial_t *gather = zs_sim_post(self->world, &spec);

    while (!zs_sim_trial_is_complete(gather)) {
        zs_sim_progress();
    }
    ZS_SIM_REQUIRE(!takes_small_path(zs_sim_trial_repeat(gather, ZS_BLOCKING, 0)),
                   "a repeat would pass the gather that is still pending");
    zs_sim_trial_wait(gather);
    spec.form = ZS_BLOCKING;
    for (spec.collective = 0; spec.collective < ZS_BARRIER; spec.collective++) {
        ZS_SIM_REQUIRE(takes_small_path(zs_sim_trial_create(self->world, &spec)),
                       "a small %s takes the general path", zs_collectives[spec.collective].name);
    }
    zs_sim_trial_destroy(gather);
}

START_TEST(only_a_repeat_leaves_the_small_path_for_a_persistent_gather)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS}, call_beside_a_gather);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("repeats");
    TCase *tests = tcase_create("repeats");
    TCase *across = zs_sim_across_hosts(suite);

    tcase_add_loop_test(tests, an_unchanged_repeat_writes_nothing, 0, CASES);
    tcase_add_loop_test(tests, each_receiver_decides_alone_whether_a_gather_repeats, 0, CASES);
    tcase_add_test(tests, only_a_repeat_leaves_the_small_path_for_a_persistent_gather);
    /* These three are never in place, where the output is also the input. */
    tcase_add_loop_test(tests, a_repeat_writes_only_the_shard_that_changed, 0, CASES / 2);
    tcase_add_loop_test(tests, a_repeat_trusts_only_what_the_output_holds, 0, CASES / 2);
    tcase_add_loop_test(tests, inactive_requests_on_one_output_cost_a_start_nothing, 0, CASES / 2);
    tcase_add_loop_test(across, an_unchanged_repeat_writes_nothing, 0, CASES);
    tcase_add_loop_test(across, each_receiver_decides_alone_whether_a_gather_repeats, 0, CASES);
    tcase_add_loop_test(across, a_repeat_writes_only_the_shard_that_changed, 0, CASES / 2);
    tcase_add_loop_test(across, a_repeat_trusts_only_what_the_output_holds, 0, CASES / 2);
    suite_add_tcase(suite, tests);
    return suite;
}
