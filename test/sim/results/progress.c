/* No rank waits for more than MPI lets it wait for. A wait too many spends the step budget. */
#include "engine/state/control.h"
#include "test/sim/world/program.h"

enum { SEEDS = 8, MANY = 5 * ZS_SLOTS };

/* Odd seeds draw each rank's settings. */
static void run(int seed, zs_sim_body_fn *body)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 2 + seed / 2,
                                  .seed = seed,
                                  .tune = seed % 2 ? zs_sim_random_settings : NULL,
                                  .may_say = ZS_SIM_NO_BUCKET},
               body);
}

static void wire_up(zs_sim_comm_t *comm)
{
    zs_sim_call(comm, &(zs_sim_spec_t){.collective = ZS_BARRIER});
}

static void leave_after_each_call(zs_sim_actor_t *self)
{
    uint64_t random = zs_sim_seed();

    for (int i = 0; i < MANY; i++) {
        zs_sim_spec_t spec = zs_sim_random_spec(&random, self->ranks, 200 << 10);
        zs_sim_call(self->world, &spec);
        zs_sim_meet();
    }
}

START_TEST(a_rank_that_has_completed_need_not_progress_again)
{
    run(_i, leave_after_each_call);
}
END_TEST

/* Receivers start late, and whoever is done leaves MPI until all are. */
static void broadcast_in_bursts(zs_sim_actor_t *self)
{
    static const int bursts[] = {1, ZS_SLOTS / 2, ZS_SLOTS / 2 + 1, ZS_SLOTS, ZS_SLOTS + 1, MANY};
    static const size_t counts[] = {8, 1000, 5000, 40000};
    uint64_t random = zs_sim_seed();

    for (size_t burst = 0; burst < 2 * sizeof bursts / sizeof *bursts; burst++) {
        int root = (int)(zs_test_random(&random) % (unsigned)self->ranks);
        for (unsigned turns = zs_test_random(&self->random) % 400; self->rank != root && turns > 0;
             turns--) {
            zs_sim_yield();
        }
        for (int i = 0; i < bursts[burst / 2]; i++) {
            uint32_t choice = zs_test_random(&random);
            zs_sim_call(self->world, &(zs_sim_spec_t){.collective = ZS_BCAST,
                                                      .form = choice / 4 % 2,
                                                      .count = counts[burst % 2 ? choice % 4 : 0],
                                                      .root = root,
                                                      .seed = choice});
        }
        zs_sim_meet();
    }
}

START_TEST(a_root_may_run_ahead_and_then_stop_calling_progress)
{
    run(_i, broadcast_in_bursts);
}
END_TEST

static void broadcast_before_receivers_arrive(zs_sim_actor_t *self)
{
    wire_up(self->world);
    if (self->rank != 0) {
        zs_sim_meet();
    }
    for (int i = 0; i < 4; i++) {
        zs_sim_call(self->world, &(zs_sim_spec_t){.collective = ZS_BCAST, .count = 8, .seed = i});
    }
    if (self->rank == 0) {
        zs_sim_meet();
    }
}

START_TEST(a_small_broadcasts_root_does_not_wait_for_receivers)
{
    run(_i, broadcast_before_receivers_arrive);
}
END_TEST

static void post_many(zs_sim_comm_t *comm, zs_sim_trial_t **trials)
{
    uint64_t random = zs_sim_seed();

    for (int i = 0; i < MANY; i++) {
        zs_sim_spec_t spec = zs_sim_random_spec(&random, comm->ranks, 100 << 10);
        spec.form = ZS_NONBLOCKING;
        trials[i] = zs_sim_post(comm, &spec);
    }
}

static void finish_in_reverse(zs_sim_trial_t **trials)
{
    for (int i = MANY - 1; i >= 0; i--) {
        zs_sim_finish(trials[i]);
    }
}

static void post_one_rank_at_a_time(zs_sim_actor_t *self)
{
    zs_sim_trial_t *trials[MANY] = {0};

    for (int rank = 0; rank < self->ranks; rank++) {
        if (rank == self->rank) {
            post_many(self->world, trials);
        }
        zs_sim_meet();
    }
    finish_in_reverse(trials);
}

START_TEST(a_post_never_waits_for_a_peer_even_at_first_wireup)
{
    run(_i, post_one_rank_at_a_time);
}
END_TEST

/* The stalled calls hold slots, buckets and pipes while the other team works. */
static void stall_one_team(zs_sim_actor_t *self)
{
    zs_sim_comm_t *stalled = zs_sim_comm_open(1, NULL, self->ranks);
    bool is_late = self->rank == self->ranks - 1;
    zs_sim_trial_t *trials[MANY];
    uint64_t random = ~zs_sim_seed();

    wire_up(stalled);
    if (!is_late) {
        post_many(stalled, trials);
    }
    for (int i = 0; i < 40; i++) {
        zs_sim_spec_t spec = zs_sim_random_spec(&random, self->ranks, 300 << 10);
        zs_sim_call(self->world, &spec);
    }
    if (is_late) {
        post_many(stalled, trials);
    }
    finish_in_reverse(trials);
    zs_sim_comm_close(stalled);
}

START_TEST(a_stalled_team_never_blocks_another)
{
    run(_i, stall_one_team);
}
END_TEST

static void start_in_opposite_orders(zs_sim_actor_t *self)
{
    zs_sim_trial_t *trials[MANY];
    uint64_t random = zs_sim_seed();

    for (int i = 0; i < MANY; i++) {
        zs_sim_spec_t spec = zs_sim_random_spec(&random, self->ranks, 60 << 10);
        spec.form = ZS_PERSISTENT;
        trials[i] = zs_sim_trial_create(self->world, &spec);
    }
    for (int i = 0; i < MANY; i++) {
        zs_sim_trial_start(trials[self->rank % 2 ? MANY - 1 - i : i]);
        if (i == self->rank * ZS_SLOTS) {
            wire_up(self->world);
        }
    }
    finish_in_reverse(trials);
}

START_TEST(persistent_requests_may_start_in_opposite_orders_around_a_blocking_call)
{
    run(_i, start_in_opposite_orders);
}
END_TEST

/* The receivers' headers for the broadcast lie behind more others than a control block has slots.
 */
static void start_before_or_after_a_broadcast(zs_sim_actor_t *self)
{
    zs_sim_spec_t spec = {.collective = ZS_ALLREDUCE, .form = ZS_PERSISTENT, .count = 2};
    zs_sim_trial_t *trials[MANY];

    wire_up(self->world);
    for (int i = 0; i < MANY; i++) {
        spec.seed = i;
        trials[i] = zs_sim_trial_create(self->world, &spec);
    }
    for (int i = 0; self->rank != 0 && i < MANY; i++) {
        zs_sim_trial_start(trials[i]);
    }
    zs_sim_call(self->world, &(zs_sim_spec_t){.collective = ZS_BCAST, .count = 8});
    zs_sim_meet();
    for (int i = 0; self->rank == 0 && i < MANY; i++) {
        zs_sim_trial_start(trials[i]);
    }
    finish_in_reverse(trials);
}

START_TEST(a_root_does_not_strand_receivers_that_started_requests_first)
{
    run(_i, start_before_or_after_a_broadcast);
}
END_TEST

/* The caller sets no status, so a call on the stack begins with whatever lay there. */
static void sum_over_a_stale_status(zs_sim_actor_t *self)
{
    const zs_sim_spec_t spec = {.collective = ZS_ALLREDUCE, .count = 4, .op = ZS_SIM_FLOAT_SUM};

    for (int i = 0; i < 8; i++) {
        zs_sim_trial_t *trial = zs_sim_trial_create(self->world, &spec);

        zs_sim_trial_call(trial)->status = ZS_ERR_NONFINITE;
        zs_sim_trial_start(trial);
        zs_sim_finish(trial);
    }
    ZS_SIM_REQUIRE(!*self->world->team->watch.alarm, "finite sums have raised the alarm");
}

START_TEST(a_stale_status_delays_no_call)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 2, .seed = _i}, sum_over_a_stale_status);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("progress");
    TCase *tests = tcase_create("progress");
    TCase *across = zs_sim_across_hosts(suite);

    tcase_add_loop_test(tests, a_rank_that_has_completed_need_not_progress_again, 0, SEEDS);
    tcase_add_loop_test(tests, a_root_may_run_ahead_and_then_stop_calling_progress, 0, SEEDS);
    tcase_add_loop_test(tests, a_small_broadcasts_root_does_not_wait_for_receivers, 0, SEEDS);
    tcase_add_loop_test(tests, a_post_never_waits_for_a_peer_even_at_first_wireup, 0, SEEDS);
    tcase_add_loop_test(tests, a_stalled_team_never_blocks_another, 0, SEEDS);
    tcase_add_loop_test(tests, a_stale_status_delays_no_call, 0, SEEDS);
    tcase_add_loop_test(
        tests, persistent_requests_may_start_in_opposite_orders_around_a_blocking_call, 0, SEEDS);
    tcase_add_loop_test(tests, a_root_does_not_strand_receivers_that_started_requests_first, 0,
                        SEEDS);
    tcase_add_loop_test(across, a_rank_that_has_completed_need_not_progress_again, 0, SEEDS);
    tcase_add_loop_test(across, a_root_may_run_ahead_and_then_stop_calling_progress, 0, SEEDS);
    tcase_add_loop_test(across, a_post_never_waits_for_a_peer_even_at_first_wireup, 0, SEEDS);
    tcase_add_loop_test(across, a_stalled_team_never_blocks_another, 0, SEEDS);
    tcase_add_loop_test(
        across, persistent_requests_may_start_in_opposite_orders_around_a_blocking_call, 0, SEEDS);
    tcase_add_loop_test(across, a_root_does_not_strand_receivers_that_started_requests_first, 0,
                        SEEDS);
    suite_add_tcase(suite, tests);
    return suite;
}
