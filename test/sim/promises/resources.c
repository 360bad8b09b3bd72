/*
 * Memory comes back, and memory that cannot be mapped ends in errors. Every world also checks at
 * its end that no segment is left but the base.
 */
#include "engine/state/process.h"
#include "test/sim/world/program.h"

enum { RANKS = 4, VICTIM = 2 };

static const zs_sim_spec_t barrier = {.collective = ZS_BARRIER};
static const zs_sim_spec_t request = {
    .collective = ZS_ALLREDUCE, .form = ZS_NONBLOCKING, .count = 50000};

static uint64_t counter(zs_counter_t which)
{
    return zs_engine_counter(zs_sim_self()->process->engine, which);
}

static void idle_after_requests(zs_sim_actor_t *self)
{
    for (int round = 0; round < 2; round++) {
        zs_sim_call(self->world, &request);
        zs_sim_meet();
        for (int poll = 0; poll < 100; poll++) {
            zs_sim_pass_time(0.01);
            zs_sim_progress();
        }
        ZS_SIM_REQUIRE(counter(ZS_COUNT_BUCKET_MEMORY) > 0, "buckets went back too soon");
        zs_sim_meet();
        zs_sim_idle();
        ZS_SIM_REQUIRE(counter(ZS_COUNT_BUCKET_MEMORY) == 0, "idle buckets were kept");
        zs_sim_meet();
    }
}

START_TEST(buckets_go_back_once_they_have_been_idle)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS}, idle_after_requests);
}
END_TEST

static void idle_before_receivers_arrive(zs_sim_actor_t *self)
{
    zs_sim_spec_t bcast = {.collective = ZS_BCAST, .form = ZS_NONBLOCKING, .count = 50000};
    zs_sim_comm_t *comm = zs_sim_comm_open(1, NULL, self->ranks);

    zs_sim_call(comm, &barrier);
    if (self->rank != 0) {
        zs_sim_meet();
    }
    zs_sim_call(comm, &bcast);
    zs_sim_comm_close(comm);
    if (self->rank == 0) {
        zs_sim_idle();
        zs_sim_meet();
    }
}

START_TEST(a_bucket_and_a_control_block_stay_until_their_last_reader_has_left)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS}, idle_before_receivers_arrive);
}
END_TEST

static void block_in_large_calls(zs_sim_actor_t *self)
{
    for (int collective = 0; collective < ZS_COLLECTIVE_COUNT; collective++) {
        zs_sim_call(self->world, &(zs_sim_spec_t){.collective = collective, .count = 50000});
    }
    ZS_SIM_REQUIRE(counter(ZS_COUNT_BUCKET_MEMORY) == 0, "a blocking call filled a bucket");
}

START_TEST(blocking_calls_fill_no_bucket)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS}, block_in_large_calls);
}
END_TEST

static void churn_teams(zs_sim_actor_t *self)
{
    size_t settled = 0;
    const zs_engine_t *engine = self->process->engine;

    for (int id = 1; id <= 200; id++) {
        zs_sim_comm_t *comm = zs_sim_comm_open(id, NULL, self->ranks);
        zs_sim_call(comm, &(zs_sim_spec_t){.collective = ZS_BCAST,
                                           .form = ZS_NONBLOCKING,
                                           .count = id % 2 ? 8 : 20000,
                                           .seed = id});
        zs_sim_comm_close(comm);
        settled = id == 10 ? engine->controls.mapped + engine->buckets.mapped : settled;
    }
    ZS_SIM_REQUIRE(engine->controls.mapped + engine->buckets.mapped == settled,
                   "closed teams kept memory");
}

START_TEST(closed_teams_give_their_memory_to_new_ones)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS}, churn_teams);
}
END_TEST

static void require_all_calls_to_fail(zs_sim_comm_t *comm)
{
    enum { CALLS = 3 * ZS_COLLECTIVE_COUNT };
    zs_sim_trial_t *trials[CALLS];

    for (int i = 0; i < CALLS; i++) {
        trials[i] = zs_sim_post(
            comm, &(zs_sim_spec_t){.collective = i / 3, .form = (i + 1) % 3, .count = 5000});
    }
    for (int i = 0; i < CALLS; i++) {
        zs_status_t status = zs_sim_trial_wait(trials[i]);
        ZS_SIM_REQUIRE(status == ZS_ERR_UNREACHABLE, "call %d has status %d", i, status);
        zs_sim_trial_destroy(trials[i]);
    }
}

static void fail_at_wireup(zs_sim_actor_t *self)
{
    /* As if earlier communicators had filled it. */
    self->process->engine->controls.uses_base_part = true;
    self->process->faults->create = self->rank == VICTIM;
    require_all_calls_to_fail(self->world);
    ZS_SIM_REQUIRE(zs_sim_said("rank 2 has no memory") == 1, "no single message names the rank");

    self->process->faults->create = false;
    zs_sim_comm_t *later = zs_sim_comm_open(1, NULL, self->ranks);
    zs_sim_call(later, &request);
    zs_sim_comm_close(later);
}

START_TEST(one_ranks_failure_at_wireup_is_an_error_on_all)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS, .seed = _i, .may_say = "simulated failure"},
               fail_at_wireup);
}
END_TEST

static void fail_to_map_at_wireup(zs_sim_actor_t *self)
{
    zs_sim_faults_t *faults = self->process->faults;
    atomic_bool *const causes[] = {&faults->address, &faults->connect, &faults->attach};

    *causes[zs_sim_seed() % 3] = self->rank == VICTIM;
    for (int i = 0; i < 3 * ZS_COLLECTIVE_COUNT; i++) {
        zs_sim_call(self->world,
                    &(zs_sim_spec_t){.collective = i / 3, .form = i % 3, .count = 20000});
    }
    ZS_SIM_REQUIRE(zs_sim_said("rank 2 cannot map") == (self->rank == 0), "not warned once");
    ZS_SIM_REQUIRE(self->rank != VICTIM || zs_sim_traffic(VICTIM).messages > 0, "no messages");
}

START_TEST(a_rank_that_cannot_map_the_others_uses_messages)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS, .seed = _i, .may_say = "simulated failure"},
               fail_to_map_at_wireup);
}
END_TEST

static void lack_a_network_too(zs_sim_actor_t *self)
{
    self->process->faults->connect = self->rank == VICTIM;
    self->process->faults->network = self->rank == 1;
    require_all_calls_to_fail(self->world);
    ZS_SIM_REQUIRE(zs_sim_said("rank 1 cannot use the network") == 1, "no single message");
}

START_TEST(ranks_with_neither_memory_nor_a_network_in_common_all_get_an_error)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS, .seed = _i, .may_say = "simulated failure"},
               lack_a_network_too);
}
END_TEST

static void stay_off_the_network(zs_sim_actor_t *self)
{
    block_in_large_calls(self);
    ZS_SIM_REQUIRE(!self->process->address, "the network was opened");
}

START_TEST(one_host_opens_no_network)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS}, stay_off_the_network);
}
END_TEST

static void fail_to_exchange(zs_sim_actor_t *self)
{
    self->process->fails_exchange = true;
    require_all_calls_to_fail(self->world);
}

/* The engine keeps what a late message or a peer might still touch. */
START_TEST(a_failed_exchange_is_an_error)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS, .may_say = "cannot exchange", .may_leak = true},
               fail_to_exchange);
}
END_TEST

static void lack_room_for_staging(zs_sim_actor_t *self)
{
    self->process->faults->segments_above = self->rank == VICTIM ? 1 << 20 : 0;
    block_in_large_calls(self);
    zs_sim_call(self->world, &request);
}

START_TEST(a_rank_that_can_map_only_small_segments_still_works)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS, .has_small_bases = true}, lack_room_for_staging);
}
END_TEST

static void come_late_to_wireup(zs_sim_actor_t *self)
{
    if (self->rank == VICTIM) {
        for (int poll = 0; poll < 2000; poll++) {
            zs_sim_progress();
        }
        self->process->faults->create = true;
    }
    block_in_large_calls(self);
    ZS_SIM_REQUIRE((self->process->engine->staging.mapped == 0) == (self->rank == VICTIM),
                   "the wrong rank has staging");
}

START_TEST(a_late_rank_has_its_control_block_though_the_others_took_all_memory)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS, .has_small_bases = true}, come_late_to_wireup);
}
END_TEST

static void fail_to_create_buckets(zs_sim_actor_t *self)
{
    zs_sim_call(self->world, &barrier);
    self->process->faults->create = self->rank == VICTIM;
    zs_sim_call(self->world, &request);
    zs_sim_call(self->world, &request);
    ZS_SIM_REQUIRE(zs_sim_said(ZS_SIM_NO_BUCKET) == (self->rank == VICTIM), "not warned once");
}

START_TEST(a_bucket_that_cannot_be_created_is_only_a_warning)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = RANKS, .may_say = ZS_SIM_NO_BUCKET},
               fail_to_create_buckets);
}
END_TEST

/* The other ranks may finish without the victim, but never with a wrong result. */
static void fail_to_map_buckets(zs_sim_actor_t *self)
{
    zs_sim_call(self->world, &barrier);
    self->process->faults->attach = self->rank == VICTIM;
    for (int i = 0; i < 2 * ZS_BARRIER; i++) {
        zs_sim_trial_t *trial =
            zs_sim_post(self->world, &(zs_sim_spec_t){.collective = i / 2,
                                                      .form = ZS_NONBLOCKING,
                                                      .count = i % 2 ? 50000 : 4200,
                                                      .seed = i});
        zs_status_t status = zs_sim_trial_wait(trial);
        if (status != ZS_ERR_MEMORY) {
            ZS_SIM_REQUIRE(self->rank != VICTIM, "call %d has status %d", i, status);
            zs_sim_trial_check(trial);
        }
        zs_sim_trial_destroy(trial);
        zs_sim_meet();
    }
    ZS_SIM_REQUIRE((zs_sim_said("cannot map a bucket") > 0) == (self->rank == VICTIM),
                   "the wrong rank spoke");
    self->process->faults->attach = false;
    zs_sim_call(self->world, &request);
}

/* So that calls run directly, in pipes, or in turns. */
static void vary_the_path(int rank, zs_settings_t *settings)
{
    uint64_t path = zs_sim_seed() % 4;

    settings->bucket_limit = path & 1 && rank == 1 ? 0 : ZS_AUTO;
    /* With staging of its own, the victim meets the others' buckets on the small path. */
    if (path & 2 && (rank != VICTIM || zs_sim_seed() < 4)) {
        settings->staging_size = 0;
    } else if (!(path & 2)) {
        settings->tuning.eager_size = 4 << 10;
    }
}

/* The victim cannot reach a bucket's flag either, so that bucket never finishes. */
START_TEST(a_bucket_that_cannot_be_mapped_is_an_error_and_the_team_lives_on)
{
    zs_sim_run(
        &(zs_sim_config_t){
            .ranks = RANKS, .seed = _i, .tune = vary_the_path, .may_say = "", .may_leak = true},
        fail_to_map_buckets);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("resources");
    TCase *memory = tcase_create("memory");
    TCase *exchange = tcase_create("exchange");
    TCase *mapping = tcase_create("mapping");

    tcase_add_test(memory, buckets_go_back_once_they_have_been_idle);
    tcase_add_test(memory, a_bucket_and_a_control_block_stay_until_their_last_reader_has_left);
    tcase_add_test(memory, blocking_calls_fill_no_bucket);
    tcase_add_test(memory, closed_teams_give_their_memory_to_new_ones);
    tcase_add_test(exchange, a_failed_exchange_is_an_error);
    tcase_add_loop_test(mapping, one_ranks_failure_at_wireup_is_an_error_on_all, 0, 4);
    tcase_add_loop_test(mapping, a_rank_that_cannot_map_the_others_uses_messages, 0, 6);
    tcase_add_loop_test(mapping, ranks_with_neither_memory_nor_a_network_in_common_all_get_an_error,
                        0, 4);
    tcase_add_test(mapping, one_host_opens_no_network);
    tcase_add_test(mapping, a_rank_that_can_map_only_small_segments_still_works);
    tcase_add_test(mapping, a_late_rank_has_its_control_block_though_the_others_took_all_memory);
    tcase_add_test(mapping, a_bucket_that_cannot_be_created_is_only_a_warning);
    tcase_add_loop_test(mapping, a_bucket_that_cannot_be_mapped_is_an_error_and_the_team_lives_on,
                        0, 12);
    suite_add_tcase(suite, memory);
    suite_add_tcase(suite, exchange);
    suite_add_tcase(suite, mapping);
    return suite;
}
