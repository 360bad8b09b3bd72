/*
 * Conflicting calls take effect in one order. ZSHARD_SIM_SCRIPTS sets how many random scripts of
 * each kind are run.
 */
#include <stdlib.h>

#include "test/sim/world/script.h"

enum { SIZES = 3, CASES = 4 * SIZES, LONG_RUN = 40, SCRIPTS = 100 };

static const size_t counts[SIZES] = {3, 1100, 8500};
static zs_script_t script;

static void run_random(zs_script_kind_t kind, int seed, bool threads)
{
    zs_script_draw(&script, kind, (uint64_t)seed, threads);
    zs_script_run(&script);
}

START_TEST(an_order_that_all_ranks_share_is_the_results)
{
    run_random(ZS_SCRIPT_ONE_ORDER, _i, false);
}
END_TEST

START_TEST(ranks_that_post_in_any_orders_agree_on_one)
{
    run_random(ZS_SCRIPT_FIXED_INPUTS, _i, false);
}
END_TEST

START_TEST(inputs_that_have_no_bucket_are_ordered_too)
{
    run_random(ZS_SCRIPT_NO_COPIES, _i, false);
}
END_TEST

START_TEST(copied_inputs_and_broadcasts_never_deadlock)
{
    run_random(ZS_SCRIPT_ANYTHING, _i, false);
}
END_TEST

START_TEST(threads_that_post_in_any_orders_agree_on_one)
{
    run_random(ZS_SCRIPT_FIXED_INPUTS + _i % 3, _i, true);
}
END_TEST

/* Two teams of all ranks. */
static void begin(int index, int ranks)
{
    script = (zs_script_t){.kind = ZS_SCRIPT_FIXED_INPUTS,
                           .world = {.ranks = ranks, .seed = index},
                           .words = 8 * counts[index % SIZES],
                           .team_count = 2,
                           .teams = {{ranks, {0, 1, 2}}, {ranks, {1, 0, 2}}}};
}

/* Sums that overlap in part do not commute. */
static void add_sum(int index, int team)
{
    script.steps[script.step_count] =
        (zs_sim_step_t){.collective = ZS_ALLREDUCE,
                        .form = ZS_NONBLOCKING,
                        .team = team,
                        .count = counts[index % SIZES],
                        .in_place = true,
                        .output.start = (size_t)script.step_count % 3};
    script.step_count++;
}

/* Rank 0 posts the first `count` steps in order, and the others start half way through. */
static void run_opposed(int count)
{
    for (int rank = 0; rank < script.world.ranks; rank++) {
        for (int i = 0; i < script.step_count; i++) {
            script.orders[rank][i] = rank > 0 && i < count ? (i + count / 2) % count : i;
        }
    }
    zs_script_run(&script);
}

START_TEST(opposite_runs_end_and_a_later_call_stays_last)
{
    int run = (const int[]){1, 2, 9, LONG_RUN}[_i / SIZES];

    begin(_i, 2 + _i % 2);
    for (int i = 0; i < 2 * run; i++) {
        add_sum(_i, i / run);
    }
    add_sum(_i, _i % 2);
    run_opposed(2 * run);
}
END_TEST

START_TEST(a_cycle_through_three_teams_ends)
{
    begin(_i, 3);
    script.team_count = 3;
    for (int i = 0; i < 3; i++) {
        script.teams[i] = (zs_script_team_t){2, {i, (i + 1) % 3}};
        add_sum(_i, i);
        for (int place = 0; place < 3; place++) {
            script.orders[i][place] = (i + place) % 3;
        }
    }
    zs_script_run(&script);
}
END_TEST

START_TEST(persistent_repeats_may_start_in_opposite_orders)
{
    size_t count = counts[_i % SIZES];

    begin(_i, 2 + _i % 2);
    script.step_count = _i < CASES / 2 ? 2 : 4;
    for (int i = 0; i < script.step_count; i++) {
        script.steps[i] = (zs_sim_step_t){.collective = ZS_ALLGATHER,
                                          .form = ZS_PERSISTENT,
                                          .count = count,
                                          .input.start = (3 + (size_t)i % 3) * count};
    }
    run_opposed(script.step_count);
}
END_TEST

START_TEST(a_gather_may_follow_its_reduce_scatter_with_no_wait)
{
    size_t count = counts[_i % SIZES];
    zs_sim_place_t shard = {3 * count, 1 + _i % 2};

    begin(_i, 3);
    script.kind = ZS_SCRIPT_ONE_ORDER;
    script.step_count = 2;
    script.steps[0] = (zs_sim_step_t){
        .collective = ZS_REDUCE_SCATTER, .form = ZS_NONBLOCKING, .count = count, .output = shard};
    script.steps[1] = (zs_sim_step_t){.collective = ZS_ALLGATHER,
                                      .form = _i / SIZES % 3,
                                      .team = _i % 2,
                                      .count = count,
                                      .input = shard};
    run_opposed(0);
}
END_TEST

/* A gather in place leaves its own shard alone, so another call may write that meanwhile. */
START_TEST(a_repeat_restores_an_own_shard_that_another_call_wrote)
{
    size_t count = counts[_i % SIZES];
    zs_sim_step_t gather = {.collective = ZS_ALLGATHER,
                            .form = ZS_NONBLOCKING,
                            .count = count,
                            .input.start = 4 * count};

    begin(_i, 3);
    script.kind = ZS_SCRIPT_ONE_ORDER;
    script.teams[1] = (zs_script_team_t){1, {0}};
    script.step_count = 4;
    for (int i = 0; i < script.step_count; i++) {
        script.steps[i] = gather;
    }
    script.steps[1].in_place = true;
    script.steps[2].team = 1;
    script.steps[2].input.start = 5 * count;
    run_opposed(0);
}
END_TEST

/* In some rounds the sum still has to write the list's first tensor, and in others it is done. */
START_TEST(a_persistent_list_that_was_copied_in_parts_starts_afresh)
{
    size_t count = counts[1 + _i % 2];

    begin(1 + _i % 2, 2);
    script.world.seed = (uint64_t)_i;
    script.kind = ZS_SCRIPT_ONE_ORDER;
    add_sum(_i, 0);
    script.steps[0].count = count / 4;
    script.steps[script.step_count++] = (zs_sim_step_t){.collective = ZS_ALLREDUCE,
                                                        .form = ZS_PERSISTENT,
                                                        .count = count,
                                                        .is_list = true,
                                                        .output.start = count};
    run_opposed(0);
}
END_TEST

Suite *zs_test_suite(void)
{
    const char *wanted = getenv("ZSHARD_SIM_SCRIPTS");
    int scripts = wanted ? (int)strtol(wanted, NULL, 10) : SCRIPTS;
    Suite *suite = suite_create("guard_orders");
    TCase *drawn = tcase_create("random");
    TCase *shapes = tcase_create("shapes");
    TCase *across = zs_sim_across_hosts(suite);

    tcase_add_loop_test(drawn, an_order_that_all_ranks_share_is_the_results, 0, scripts);
    tcase_add_loop_test(drawn, ranks_that_post_in_any_orders_agree_on_one, 0, scripts);
    tcase_add_loop_test(drawn, inputs_that_have_no_bucket_are_ordered_too, 0, scripts / 4);
    tcase_add_loop_test(drawn, copied_inputs_and_broadcasts_never_deadlock, 0, scripts);
    tcase_add_loop_test(drawn, threads_that_post_in_any_orders_agree_on_one, 0, scripts / 2);
    tcase_add_loop_test(shapes, opposite_runs_end_and_a_later_call_stays_last, 0, CASES);
    tcase_add_loop_test(shapes, a_cycle_through_three_teams_ends, 0, CASES);
    tcase_add_loop_test(shapes, persistent_repeats_may_start_in_opposite_orders, 0, CASES);
    tcase_add_loop_test(shapes, a_gather_may_follow_its_reduce_scatter_with_no_wait, 0, CASES);
    tcase_add_loop_test(shapes, a_repeat_restores_an_own_shard_that_another_call_wrote, 0, CASES);
    tcase_add_loop_test(shapes, a_persistent_list_that_was_copied_in_parts_starts_afresh, 0,
                        2 * CASES);
    tcase_add_loop_test(across, an_order_that_all_ranks_share_is_the_results, 0, scripts / 2);
    tcase_add_loop_test(across, ranks_that_post_in_any_orders_agree_on_one, 0, scripts / 2);
    tcase_add_loop_test(across, inputs_that_have_no_bucket_are_ordered_too, 0, scripts / 8);
    tcase_add_loop_test(across, copied_inputs_and_broadcasts_never_deadlock, 0, scripts / 2);
    tcase_add_loop_test(across, threads_that_post_in_any_orders_agree_on_one, 0, scripts / 4);
    tcase_add_loop_test(across, opposite_runs_end_and_a_later_call_stays_last, 0, CASES);
    tcase_add_loop_test(across, a_cycle_through_three_teams_ends, 0, CASES);
    tcase_add_loop_test(across, persistent_repeats_may_start_in_opposite_orders, 0, CASES);
    tcase_add_loop_test(across, a_gather_may_follow_its_reduce_scatter_with_no_wait, 0, CASES);
    tcase_add_loop_test(across, a_repeat_restores_an_own_shard_that_another_call_wrote, 0, CASES);
    suite_add_tcase(suite, drawn);
    suite_add_tcase(suite, shapes);
    return suite;
}
