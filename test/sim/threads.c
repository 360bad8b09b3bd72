/* Ranks as real threads. Build this with -fsanitize=thread to check the engine's ordering. */
#include "test/sim/world/program.h"

static void run_program(zs_sim_actor_t *self)
{
    zs_sim_random_program(self, 80);
}

static void run(int ranks, int threads, int seed)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = ranks,
                                  .threads = threads,
                                  .mode = ZS_SIM_PTHREADS,
                                  .seed = seed,
                                  .tune = seed % 2 ? zs_sim_random_settings : NULL,
                                  .may_say = ZS_SIM_NO_BUCKET},
               run_program);
}

START_TEST(ranks_that_really_run_at_once_match_the_model)
{
    run(2 + _i / 2, 1, _i);
}
END_TEST

START_TEST(several_threads_of_a_rank_may_call_at_once)
{
    run(2 + _i / 2, 3 - _i / 2, 100 + _i);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("threads");
    TCase *tests = tcase_create("threads");

    tcase_add_loop_test(tests, ranks_that_really_run_at_once_match_the_model, 0, 6);
    tcase_add_loop_test(tests, several_threads_of_a_rank_may_call_at_once, 0, 4);
    suite_add_tcase(suite, tests);
    return suite;
}
