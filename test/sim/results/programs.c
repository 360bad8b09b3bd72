/* Random programs under random schedules, each of which a seed replays. */
#include "test/sim/world/program.h"

static void run_program(zs_sim_actor_t *self)
{
    zs_sim_random_program(self, 120);
}

START_TEST(random_programs_match_the_model)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 2 + _i % 7, .seed = _i}, run_program);
}
END_TEST

START_TEST(random_programs_match_the_model_whatever_each_ranks_settings)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 2 + _i % 4,
                                  .seed = 100 + _i,
                                  .tune = zs_sim_random_settings,
                                  .may_say = ZS_SIM_NO_BUCKET},
               run_program);
}
END_TEST

START_TEST(a_ranks_threads_may_run_each_others_calls)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 2 + _i % 2,
                                  .threads = 2 + _i % 3 / 2,
                                  .seed = 200 + _i,
                                  .tune = zs_sim_random_settings,
                                  .may_say = ZS_SIM_NO_BUCKET},
               run_program);
}
END_TEST

static uint64_t trace;

static void trace_calls(zs_sim_actor_t *self)
{
    zs_sim_random_program(self, 20);
    trace = zs_sim_mix(trace, self->random);
}

START_TEST(a_seed_replays_its_schedule)
{
    uint64_t traces[2];

    for (int i = 0; i < 2; i++) {
        trace = 0;
        zs_sim_run(&(zs_sim_config_t){.ranks = 5, .seed = 7}, trace_calls);
        traces[i] = trace;
    }
    ck_assert_uint_eq(traces[0], traces[1]);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("programs");
    TCase *tests = tcase_create("programs");
    TCase *across = zs_sim_across_hosts(suite);

    tcase_add_loop_test(tests, random_programs_match_the_model, 0, 14);
    tcase_add_loop_test(tests, random_programs_match_the_model_whatever_each_ranks_settings, 0, 32);
    tcase_add_loop_test(tests, a_ranks_threads_may_run_each_others_calls, 0, 8);
    tcase_add_test(tests, a_seed_replays_its_schedule);
    tcase_add_loop_test(across, random_programs_match_the_model, 0, 7);
    tcase_add_loop_test(across, random_programs_match_the_model_whatever_each_ranks_settings, 0,
                        24);
    tcase_add_loop_test(across, a_ranks_threads_may_run_each_others_calls, 0, 6);
    suite_add_tcase(suite, tests);
    return suite;
}
