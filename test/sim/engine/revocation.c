/* Each rank learns at any moment that its communicator is revoked. */
#include "engine/state/process.h"
#include "test/sim/world/program.h"

enum { MOST_RANKS = 5, MOST_PENDING = 4, SEEDS = 300 };

static int questions_left[MOST_RANKS];

static bool is_revoked(void *comm, int *dead_rank)
{
    *dead_rank = -1;
    return questions_left[((zs_sim_comm_t *)comm)->rank]-- <= 0;
}

/* Across hosts a failed call's buffers may still be in the network's hands. */
static bool ends_well(zs_sim_trial_t *trial, bool is_checked)
{
    zs_status_t status = zs_sim_trial_wait(trial);

    ZS_SIM_REQUIRE(status == ZS_OK || status == ZS_ERR_UNREACHABLE, "status %d", status);
    if (status == ZS_OK && is_checked) {
        zs_sim_trial_check(trial);
    }
    zs_sim_trial_check_margins(trial);
    return status == ZS_OK;
}

/* Returns whether all ended well. The second may be a repeat, which the guard holds. */
static bool make_some_calls(zs_sim_actor_t *self, uint64_t *random, bool must_fail)
{
    zs_sim_trial_t *trials[MOST_PENDING];
    int count = 1 + (int)(zs_test_random(random) % MOST_PENDING);
    bool repeats = false;
    bool all_are_well = true;

    for (int i = 0; i < count; i++) {
        zs_sim_spec_t spec = zs_sim_random_spec(random, self->ranks, 400 << 10);
        /* An empty call is dropped, and so never fails. */
        spec.count = zs_max(spec.count, 1);
        if (i == 1 && repeats) {
            trials[i] = zs_sim_trial_repeat(trials[0], ZS_NONBLOCKING, 0);
            zs_sim_trial_start(trials[i]);
        } else {
            trials[i] = zs_sim_post(self->world, &spec);
        }
        repeats = i == 0 && spec.collective == ZS_ALLGATHER && spec.form == ZS_NONBLOCKING &&
                  !spec.in_place;
    }
    for (int i = count - 1; i >= 0; i--) {
        bool is_well = ends_well(trials[i], all_are_well);
        ZS_SIM_REQUIRE(!(is_well && must_fail), "a call succeeded after its rank had been told");
        all_are_well &= is_well;
    }
    for (int i = count - 1; i >= 0 && (all_are_well || !zs_sim_has_hosts()); i--) {
        zs_sim_trial_destroy(trials[i]);
    }
    return all_are_well;
}

static void call_until_revoked(zs_sim_actor_t *self)
{
    uint64_t random = zs_sim_seed();

    zs_sim_call(self->world, &(zs_sim_spec_t){.collective = ZS_BARRIER});
    zs_sim_meet();
    questions_left[self->rank] = (int)(zs_test_random(&self->random) % (2U << zs_sim_seed() % 9));
    self->process->engine->runtime.is_revoked = is_revoked;
    while (make_some_calls(self, &random, false)) {
    }
    make_some_calls(self, &random, true);
}

static void run(int seed, const char *machines)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 2 + seed % (MOST_RANKS - 1),
                                  .placement.machines = machines,
                                  .seed = seed,
                                  .has_cores = seed / 4 % 2,
                                  .tune = seed / 8 % 2 ? zs_sim_random_settings : NULL,
                                  .may_say = ZS_SIM_NO_BUCKET,
                                  .may_leak = machines != NULL},
               call_until_revoked);
}

START_TEST(on_one_host_calls_are_right_or_fail_and_all_memory_comes_back)
{
    run(_i, NULL);
}
END_TEST

START_TEST(across_hosts_calls_are_right_or_fail)
{
    run(_i, _i % 3 ? "abba" : "abc");
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("revocation");
    TCase *tests = tcase_create("revocation");

    tcase_add_loop_test(tests, on_one_host_calls_are_right_or_fail_and_all_memory_comes_back, 0,
                        SEEDS);
    tcase_add_loop_test(tests, across_hosts_calls_are_right_or_fail, 0, SEEDS / 3);
    suite_add_tcase(suite, tests);
    return suite;
}
