/* A hang explains itself, once. Rank 0 moves the clock, while the late rank is outside MPI. */
#include <stdlib.h>

#include "engine/state/call.h"
#include "test/sim/world/program.h"
#include "test/sim/world/step.h"

enum { RANKS = 3, LATE = 2, WARN_AFTER = 60, TIMEOUT = 300, POLLS = 8, SEEDS = 6, LARGE = 400000 };

static const zs_sim_spec_t barrier = {.collective = ZS_BARRIER};
static const zs_sim_spec_t sum = {.collective = ZS_ALLREDUCE, .form = ZS_NONBLOCKING, .count = 8};

static void warn(int rank, zs_settings_t *settings)
{
    (void)rank;
    settings->warn_after = WARN_AFTER;
    settings->tuning.chunk_size = 4 << 10;
}

static void warn_and_end(int rank, zs_settings_t *settings)
{
    warn(rank, settings);
    settings->timeout = TIMEOUT;
}

/* Before wire-up, ranks in different containers have no way to agree on one report. */
static void run(int seed, void (*tune)(int, zs_settings_t *), zs_sim_body_fn *body)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS,
                                  .seed = seed,
                                  .placement.shuns_containers = true,
                                  .tune = tune,
                                  .is_prompt = true,
                                  .may_say = "zshard: stall in "},
               body);
}

/* All ranks call this. A roll call of several hosts takes a few moments within half a second. */
static void let_pass(int seconds, int polls)
{
    const zs_sim_actor_t *self = zs_sim_self();
    int moments = zs_sim_has_hosts() ? 8 : 1;

    for (int moment = 0; moment < seconds * moments; moment++) {
        zs_sim_meet();
        zs_sim_pass_time(self->rank == 0 ? 1.0 / moments : 0);
        zs_sim_meet();
        for (int poll = moment % moments; poll < polls; poll += moments) {
            zs_sim_progress();
        }
        zs_sim_note_completion();
    }
    zs_sim_meet();
}

static void stall_for(int seconds)
{
    let_pass(seconds, zs_sim_self()->rank == LATE ? 0 : POLLS);
}

static void require_said(int times, const char *text)
{
    int said = zs_sim_all_said(text);

    ZS_SIM_REQUIRE(said == times, "%d messages, and not %d, have \"%s\"", said, times, text);
}

static zs_sim_trial_t *post_unless_late(zs_sim_comm_t *comm)
{
    return zs_sim_self()->rank == LATE ? NULL : zs_sim_post(comm, &sum);
}

static void catch_up(zs_sim_comm_t *comm, zs_sim_trial_t *trial)
{
    zs_sim_finish(trial ? trial : zs_sim_post(comm, &sum));
}

static void arrive_late_twice(zs_sim_actor_t *self)
{
    zs_sim_comm_t *comm = zs_sim_comm_open(1, (const int[]){2, 0, 1}, RANKS);

    zs_sim_call(comm, &barrier);
    zs_sim_call(self->world, &barrier);
    for (int stalls = 0; stalls < 2; stalls++) {
        zs_sim_trial_t *first = post_unless_late(comm);
        stall_for(2);
        zs_sim_trial_t *second = post_unless_late(self->world);
        stall_for(WARN_AFTER - 4);
        require_said(stalls, "");
        stall_for(3 * WARN_AFTER);
        require_said(stalls + 1, "");
        catch_up(comm, first);
        catch_up(self->world, second);
    }
    require_said(1, "MPI_SUM), call 2 on \"comm 1\": rank ");
    require_said(2, " s for rank 0.\n");
    require_said(2, "rank 0 (2 of the job) is pid 1002 on host \"simulated\".");
    if (!zs_sim_has_hosts()) {
        require_said(2, "\". Its last calls:\n");
        require_said(2, "barrier, call 1 on \"comm 0\": done ");
    }
    require_said(2, "Still waiting.");
    zs_sim_comm_close(comm);
}

START_TEST(each_stall_gets_one_report_for_all_ranks_and_teams)
{
    run(_i, warn, arrive_late_twice);
}
END_TEST

static void miss_wireup(zs_sim_actor_t *self)
{
    zs_sim_trial_t *trial = post_unless_late(self->world);

    stall_for(2 * WARN_AFTER);
    require_said(1, "");
    require_said(1, " s for rank 2.\n");
    if (!zs_sim_has_hosts()) {
        require_said(1, "It has made no call that zshard serves.");
    }
    catch_up(self->world, trial);
}

START_TEST(a_stall_at_first_wireup_is_reported)
{
    run(_i, warn, miss_wireup);
}
END_TEST

/* The late rank's journal has the calls of an earlier team with the same label. */
static void miss_second_wireup(zs_sim_actor_t *self)
{
    zs_sim_comm_t *comm = zs_sim_comm_open(1, NULL, RANKS);

    self->world->team->label = comm->team->label;
    zs_sim_call(comm, &barrier);
    zs_sim_comm_close(comm);
    zs_sim_meet();
    zs_sim_trial_t *trial = post_unless_late(self->world);
    let_pass(2 * WARN_AFTER, POLLS);
    require_said(1, "");
    require_said(1, " s for rank 2.\n");
    catch_up(self->world, trial);
}

START_TEST(a_stall_at_wireup_names_the_late_rank_and_not_those_that_wait_for_it)
{
    run(_i, warn, miss_second_wireup);
}
END_TEST

/* It takes a second exchange, which the rank that has posted and left never begins. */
static void leave_during_wireup(zs_sim_actor_t *self)
{
    zs_sim_trial_t *trial = self->rank == LATE ? zs_sim_post(self->world, &sum) : NULL;

    zs_sim_meet();
    trial = trial ? trial : zs_sim_post(self->world, &sum);
    stall_for(2 * WARN_AFTER);
    require_said(1, "");
    require_said(1, " s for rank 2 to come back into MPI and advance it.\n");
    zs_sim_finish(trial);
}

START_TEST(a_stall_at_wireup_names_a_rank_that_has_posted_and_left)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS,
                                  .seed = _i,
                                  .tune = warn,
                                  .has_small_bases = true,
                                  .may_say = "zshard: stall in "},
               leave_during_wireup);
}
END_TEST

START_TEST(a_stall_at_wireup_is_reported_among_ranks_that_share_no_memory)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS,
                                  .seed = _i,
                                  .placement.containers = "-",
                                  .tune = warn,
                                  .is_prompt = true,
                                  .may_say = "zshard: stall in "},
               miss_wireup);
}
END_TEST

/* In place, so that it goes through pipes. */
static zs_sim_trial_t *post_large(zs_sim_actor_t *self)
{
    zs_sim_call(self->world, &barrier);
    return zs_sim_post(self->world, &(zs_sim_spec_t){.collective = (int)(zs_sim_seed() % ZS_BCAST),
                                                     .form = ZS_NONBLOCKING,
                                                     .element = 4,
                                                     .count = LARGE,
                                                     .in_place = true});
}

static void leave_in_mid_pipeline(zs_sim_actor_t *self)
{
    zs_sim_trial_t *trial = post_large(self);

    let_pass(3, 1);
    stall_for(2 * WARN_AFTER);
    require_said(1, "");
    require_said(1, zs_sim_has_hosts() ? " s for rank 2"
                                       : "for rank 2 to come back into MPI and advance it.\n");
    zs_sim_finish(trial);
}

START_TEST(a_rank_that_stops_in_mid_pipeline_is_named)
{
    run(_i, warn, leave_in_mid_pipeline);
}
END_TEST

static void crawl(zs_sim_actor_t *self)
{
    zs_sim_trial_t *trial = post_large(self);

    for (int seconds = 0; seconds < 2 * TIMEOUT; seconds += WARN_AFTER / 2) {
        stall_for(WARN_AFTER / 2 - 1);
        let_pass(1, 1);
    }
    ZS_SIM_REQUIRE(!zs_sim_trial_is_complete(trial), "the call is too short for this test");
    zs_sim_finish(trial);
    require_said(0, "");
}

START_TEST(a_slow_call_that_moves_is_no_stall)
{
    run(_i, warn_and_end, crawl);
}
END_TEST

static const zs_sim_step_t sum_in_place = {
    .collective = ZS_ALLREDUCE, .form = ZS_NONBLOCKING, .count = 8, .in_place = true};

/* Rank 0 posts a and then b, and the others wait for b before they post a. */
static void wait_before_posting(zs_sim_actor_t *self)
{
    zs_sim_comm_t *comm = zs_sim_comm_open(1, NULL, RANKS);
    uint32_t *heap = zs_sim_heap_create(self->rank, sum_in_place.count);

    zs_sim_call(comm, &barrier);
    zs_sim_call(self->world, &barrier);
    /* Either side may be the first to notice. */
    stall_for(1);
    zs_sim_request_t *a =
        self->rank == 0 ? zs_sim_step_post(self->world, &sum_in_place, heap) : NULL;
    zs_sim_request_t *b = zs_sim_step_post(comm, &sum_in_place, heap);
    let_pass(WARN_AFTER - 2, POLLS);
    /* Only a rank inside MPI can tell another host what its guard holds. */
    let_pass(4, zs_sim_has_hosts() || (self->rank == 0) == (zs_sim_seed() % 2) ? POLLS : 0);
    let_pass(WARN_AFTER, POLLS);
    require_said(1, "");
    require_said(1, "Those calls share bytes.");
    require_said(1, "call 2 on \"comm 0\"");
    require_said(1, "call 2 on \"comm 1\"");
    zs_sim_step_finish(a ? a : zs_sim_step_post(self->world, &sum_in_place, heap), ZS_OK);
    zs_sim_step_finish(b, ZS_OK);
    zs_sim_comm_close(comm);
    free(heap);
}

START_TEST(a_stall_on_the_guard_names_the_other_call)
{
    run(_i, warn, wait_before_posting);
}
END_TEST

/* The others sleep through rank 0's retry request of b, whose team is the first to stall. */
static void sleep_through_a_retry_request(zs_sim_actor_t *self)
{
    zs_sim_comm_t *comm = zs_sim_comm_open(1, NULL, RANKS);
    uint32_t *heap = zs_sim_heap_create(self->rank, sum_in_place.count);

    zs_sim_call(comm, &barrier);
    zs_sim_call(self->world, &barrier);
    zs_sim_trial_t *earlier = self->rank == 0 ? zs_sim_post(self->world, &sum) : NULL;
    zs_sim_request_t *a =
        self->rank == 0 ? zs_sim_step_post(self->world, &sum_in_place, heap) : NULL;
    zs_sim_request_t *b = self->rank == 0 ? zs_sim_step_post(comm, &sum_in_place, heap) : NULL;
    let_pass(5, POLLS);
    catch_up(self->world, earlier);
    let_pass(2 * WARN_AFTER, self->rank == 0 ? POLLS : 0);
    require_said(1, "");
    require_said(1, "On rank 0 the guard holds behind it ");
    a = a ? a : zs_sim_step_post(self->world, &sum_in_place, heap);
    b = b ? b : zs_sim_step_post(comm, &sum_in_place, heap);
    zs_sim_step_finish(a, ZS_OK);
    zs_sim_step_finish(b, ZS_OK);
    zs_sim_comm_close(comm);
    free(heap);
}

START_TEST(a_retried_call_is_still_the_guards)
{
    run(_i, warn, sleep_through_a_retry_request);
}
END_TEST

static void stall_on_a_cut_link(zs_sim_actor_t *self)
{
    zs_sim_call(self->world, &barrier);
    zs_sim_meet();
    zs_sim_cut(0, 1, true);
    zs_sim_trial_t *trial = zs_sim_post(self->world, &sum);

    let_pass(WARN_AFTER - 2, POLLS);
    require_said(0, "");
    let_pass(2 * WARN_AFTER, POLLS);
    require_said(2, "");
    /* Neither side can know that the other has reported. */
    int reports[2] = {0};
    for (int rank = 0; rank < RANKS; rank++) {
        reports[zs_sim_machine_of(rank)] += zs_sim_process(rank)->messages != NULL;
    }
    ZS_SIM_REQUIRE(reports[0] == 1 && reports[1] == 1, "%d and %d reports", reports[0], reports[1]);
    zs_sim_meet();
    zs_sim_cut(0, 1, false);
    zs_sim_finish(trial);
}

static void sleep_on_another_host(zs_sim_actor_t *self)
{
    zs_sim_call(self->world, &barrier);
    zs_sim_trial_t *trial = post_unless_late(self->world);

    stall_for(3 * WARN_AFTER);
    require_said(1, "");
    require_said(1, " s for rank 2");
    catch_up(self->world, trial);
}

/* The late rank reads the first roll call's question only when it is about to stall itself. */
static void stall_after_being_late(zs_sim_actor_t *self)
{
    sleep_on_another_host(self);
    zs_sim_meet();
    zs_sim_trial_t *trial = self->rank == LATE ? zs_sim_post(self->world, &sum) : NULL;

    let_pass(3 * WARN_AFTER, self->rank == LATE ? POLLS : 0);
    require_said(2, "");
    require_said(1, " s for ranks 0-1.");
    catch_up(self->world, trial);
}

/* The question is about a communicator that is gone, and the next has its label. */
static void stall_on_a_successor(zs_sim_actor_t *self)
{
    for (int stalls = 1; stalls <= 2; stalls++) {
        zs_sim_comm_t *comm = zs_sim_comm_open(stalls, NULL, RANKS);
        bool is_on_time = (self->rank == LATE) == (stalls == 2);
        comm->team->label = 1;
        zs_sim_call(comm, &barrier);
        zs_sim_meet();
        zs_sim_trial_t *trial = is_on_time ? zs_sim_post(comm, &sum) : NULL;
        let_pass(3 * WARN_AFTER, is_on_time ? POLLS : 0);
        require_said(stalls, "");
        catch_up(comm, trial);
        zs_sim_comm_close(comm);
    }
}

/* Ranks 0 and 2 ask at once, about different calls. The first of those then ends. */
static void outlast_another_stall(zs_sim_actor_t *self)
{
    zs_sim_comm_t *comm = zs_sim_comm_open(1, NULL, RANKS);

    zs_sim_call(comm, &barrier);
    zs_sim_call(self->world, &barrier);
    zs_sim_meet();
    zs_sim_trial_t *brief = self->rank == 0 ? zs_sim_post(self->world, &sum) : NULL;
    zs_sim_trial_t *lasting = self->rank == LATE ? zs_sim_post(comm, &sum) : NULL;
    let_pass(WARN_AFTER + 5, POLLS);
    catch_up(self->world, brief);
    let_pass(2 * WARN_AFTER, POLLS);
    require_said(1, "on \"comm 1\": rank 2 has waited ");
    catch_up(comm, lasting);
    zs_sim_comm_close(comm);
}

static void run_on(const char *machines, int seed, zs_sim_body_fn *body)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS,
                                  .placement.machines = machines,
                                  .seed = seed,
                                  .tune = warn,
                                  .is_prompt = true,
                                  .may_say = "zshard: stall in "},
               body);
}

START_TEST(a_cut_link_gets_one_report_on_each_side_and_may_heal)
{
    run_on((const char *[]){"aab", "aba", "abb"}[_i % 3], _i, stall_on_a_cut_link);
}
END_TEST

START_TEST(a_sleeping_rank_gets_one_report_from_all_hosts)
{
    run_on((const char *[]){"aab", "aba", "abb", "abc"}[_i % 4], _i, sleep_on_another_host);
}
END_TEST

START_TEST(a_roll_call_for_an_ended_stall_does_not_silence_the_next)
{
    run_on((const char *[]){"aab", "aba", "abb", "abc"}[_i % 4], _i, stall_after_being_late);
}
END_TEST

START_TEST(nor_does_it_on_a_communicator_with_the_same_label)
{
    run_on((const char *[]){"aab", "aba", "abb", "abc"}[_i % 4], _i, stall_on_a_successor);
}
END_TEST

START_TEST(a_stall_that_was_left_to_another_host_is_reported_if_it_lasts)
{
    run_on((const char *[]){"aab", "abb", "abc"}[_i % 3], _i, outlast_another_stall);
}
END_TEST

/* The fourth host is late, and so are some of rank 0's neighbours. */
static bool is_late_among_many(int rank)
{
    return rank / 4 == 3 || rank == 1 || rank == 16;
}

static void stall_among_many(zs_sim_actor_t *self)
{
    bool is_late = is_late_among_many(self->rank);
    size_t digits = 0;

    zs_sim_call(self->world, &barrier);
    zs_sim_meet();
    size_t endpoints = zs_sim_traffic(self->rank).endpoints;
    size_t messages = zs_sim_traffic(self->rank).messages;
    zs_sim_trial_t *trial = is_late ? NULL : zs_sim_post(self->world, &sum);
    let_pass(6, is_late ? 0 : POLLS);
    require_said(1, "");
    require_said(1, " s for ranks 1, 12-16.\n");
    catch_up(self->world, trial);
    let_pass(1, POLLS);
    for (int rest = self->ranks - 1; rest > 0; rest /= 4) {
        digits++;
    }
    /* A rank may stand in for one that the job lacks. */
    endpoints = zs_sim_traffic(self->rank).endpoints - endpoints;
    ZS_SIM_REQUIRE(endpoints <= digits * 2 * 3 - 3, "%zu more endpoints", endpoints);
    messages = zs_sim_traffic(self->rank).messages - messages;
    ZS_SIM_REQUIRE(messages <= 4 * (size_t)self->ranks + 100, "%zu messages", messages);
}

static void warn_soon(int rank, zs_settings_t *settings)
{
    (void)rank;
    settings->warn_after = 2;
}

START_TEST(a_roll_call_of_many_ranks_names_the_late_over_few_endpoints)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = (const int[]){20, 32, 68, 256}[_i],
                                  .placement.ranks_each = 4,
                                  .seed = _i,
                                  .tune = warn_soon,
                                  .is_prompt = true,
                                  .may_say = "zshard: stall in "},
               stall_among_many);
}
END_TEST

static int job_endings(void)
{
    int endings = 0;

    for (int rank = 0; rank < RANKS; rank++) {
        endings += zs_sim_process(rank)->job_endings;
    }
    return endings;
}

static void outstay_the_timeout(zs_sim_actor_t *self)
{
    zs_sim_call(self->world, &barrier);
    zs_sim_meet();
    zs_sim_trial_t *trial = post_unless_late(self->world);

    stall_for(TIMEOUT - 2);
    require_said(1, "");
    ZS_SIM_REQUIRE(job_endings() == 0, "the job was ended early");
    /* If the job is still there after a few seconds, another host ends it too. */
    stall_for(zs_sim_has_hosts() ? 5 : WARN_AFTER);
    require_said(2, " s for rank 2.\n");
    require_said(1, "Ending the job");
    ZS_SIM_REQUIRE(job_endings() == 1, "the job was ended %d times", job_endings());
    catch_up(self->world, trial);
}

START_TEST(a_timeout_ends_the_job_once_with_the_same_report)
{
    run(_i, warn_and_end, outstay_the_timeout);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("stalls");
    TCase *tests = tcase_create("stalls");
    TCase *across = zs_sim_across_hosts(suite);

    tcase_add_loop_test(tests, each_stall_gets_one_report_for_all_ranks_and_teams, 0, SEEDS);
    tcase_add_loop_test(tests, a_stall_at_first_wireup_is_reported, 0, SEEDS);
    tcase_add_loop_test(tests, a_stall_at_wireup_names_the_late_rank_and_not_those_that_wait_for_it,
                        0, 2);
    tcase_add_loop_test(tests, a_stall_at_wireup_names_a_rank_that_has_posted_and_left, 0, 2);
    tcase_add_loop_test(tests, a_stall_at_wireup_is_reported_among_ranks_that_share_no_memory, 0,
                        2);
    tcase_add_loop_test(tests, a_rank_that_stops_in_mid_pipeline_is_named, 0, SEEDS);
    tcase_add_loop_test(tests, a_slow_call_that_moves_is_no_stall, 0, SEEDS);
    tcase_add_loop_test(tests, a_stall_on_the_guard_names_the_other_call, 0, SEEDS);
    tcase_add_loop_test(tests, a_timeout_ends_the_job_once_with_the_same_report, 0, SEEDS);
    tcase_add_loop_test(across, each_stall_gets_one_report_for_all_ranks_and_teams, 0, SEEDS);
    tcase_add_loop_test(across, a_stall_at_first_wireup_is_reported, 0, SEEDS);
    tcase_add_loop_test(across, a_rank_that_stops_in_mid_pipeline_is_named, 0, SEEDS);
    tcase_add_loop_test(across, a_stall_on_the_guard_names_the_other_call, 0, SEEDS);
    tcase_add_loop_test(across, a_retried_call_is_still_the_guards, 0, 2 * SEEDS);
    tcase_add_loop_test(across, a_timeout_ends_the_job_once_with_the_same_report, 0, SEEDS);
    tcase_add_loop_test(across, a_cut_link_gets_one_report_on_each_side_and_may_heal, 0, SEEDS);
    tcase_add_loop_test(across, a_sleeping_rank_gets_one_report_from_all_hosts, 0, 2 * SEEDS);
    tcase_add_loop_test(across, a_roll_call_for_an_ended_stall_does_not_silence_the_next, 0,
                        2 * SEEDS);
    tcase_add_loop_test(across, nor_does_it_on_a_communicator_with_the_same_label, 0, 2 * SEEDS);
    tcase_add_loop_test(across, a_stall_that_was_left_to_another_host_is_reported_if_it_lasts, 0,
                        SEEDS);
    tcase_add_loop_test(across, a_roll_call_of_many_ranks_names_the_late_over_few_endpoints, 0, 4);
    suite_add_tcase(suite, tests);
    return suite;
}
