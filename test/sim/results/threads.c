/* Ranks as real threads. Build this with -fsanitize=thread to check the engine's ordering. */
#include "test/sim/world/program.h"
#include "test/sim/world/script.h"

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
                                  .has_cores = ranks == 2,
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

static void use_small_chunks(int rank, zs_settings_t *settings)
{
    (void)rank;
    settings->tuning.eager_size = settings->tuning.chunk_size = 4 << 10;
}

static void run_program_that_swaps(zs_sim_actor_t *self)
{
    run_program(self);
    ZS_SIM_REQUIRE(zs_engine_counter(self->process->engine, ZS_COUNT_SWAPPED_CALLS) > 0,
                   "no call swapped");
}

START_TEST(two_ranks_write_each_others_chunks_in_turn)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 2,
                                  .mode = ZS_SIM_PTHREADS,
                                  .seed = _i,
                                  .has_cores = true,
                                  .tune = use_small_chunks},
               run_program_that_swaps);
}
END_TEST

static zs_script_t script;

START_TEST(threads_that_race_on_shared_bytes_agree_on_one_order)
{
    zs_script_draw(&script, ZS_SCRIPT_FIXED_INPUTS + _i % 3, _i, true);
    script.world.mode = ZS_SIM_PTHREADS;
    script.world.has_cores = _i % 2;
    zs_script_run(&script);
}
END_TEST

static void warn_at_once(int rank, zs_settings_t *settings)
{
    zs_sim_random_settings(rank, settings);
    settings->warn_after = 1e-6;
}

static void run_program_in_a_hurry(zs_sim_actor_t *self)
{
    zs_sim_random_program(self, 40);
}

/* Reports read the journals, the teams and the guard while other threads change them. */
START_TEST(stalls_may_be_reported_while_other_threads_call)
{
    zs_sim_config_t world = {.ranks = 2, .threads = 2, .seed = _i};

    if (_i % 8 > 0) {
        zs_script_draw(&script, ZS_SCRIPT_ANYTHING, _i, true);
        world = script.world;
    }
    world.mode = ZS_SIM_PTHREADS;
    world.tune = warn_at_once;
    world.may_say = "zshard: ";
    world.tick = 0.1;
    if (_i % 8 > 0) {
        script.world = world;
        zs_script_run(&script);
    } else {
        zs_sim_run(&world, run_program_in_a_hurry);
    }
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("threads");
    TCase *tests = tcase_create("threads");
    TCase *across = zs_sim_across_hosts(suite);

    tcase_add_loop_test(tests, ranks_that_really_run_at_once_match_the_model, 0, 6);
    tcase_add_loop_test(tests, several_threads_of_a_rank_may_call_at_once, 0, 4);
    tcase_add_loop_test(tests, two_ranks_write_each_others_chunks_in_turn, 0, 2);
    tcase_add_loop_test(tests, threads_that_race_on_shared_bytes_agree_on_one_order, 0, 30);
    tcase_add_loop_test(tests, stalls_may_be_reported_while_other_threads_call, 0, 16);
    tcase_add_loop_test(across, ranks_that_really_run_at_once_match_the_model, 2, 6);
    tcase_add_loop_test(across, several_threads_of_a_rank_may_call_at_once, 0, 4);
    tcase_add_loop_test(across, threads_that_race_on_shared_bytes_agree_on_one_order, 0, 12);
    tcase_add_loop_test(across, stalls_may_be_reported_while_other_threads_call, 0, 8);
    suite_add_tcase(suite, tests);
    return suite;
}
