/* Ranks that post at once feed each other, and a send buffer is free however that ends. */
#include "engine/match/publish.h"
#include "engine/state/match.h"
#include "test/sim/world/model.h"
#include "test/sim/world/program.h"
#include "test/sim/world/script.h"

enum { SEEDS = 48, CALLS = 60, BEYOND_EAGER = 12000, SCRIPTS = 1500 };

static atomic_int fed_to_the_end, gave_up_early, gave_up_midway, left_a_swap;

static void feed_small_calls(int rank, zs_settings_t *settings)
{
    (void)rank;
    settings->tuning.eager_size = settings->tuning.chunk_size = 4 << 10;
    settings->tuning.stream_threshold = zs_sim_seed() % 3 ? ZS_AUTO : 0;
    settings->staging_size = zs_sim_seed() % 12 == 5 && rank == 1 ? 0 : 8 << 20;
}

static void count_outcomes(zs_sim_actor_t *self)
{
    if (self->thread == 0) {
        fed_to_the_end += (int)zs_engine_counter(self->process->engine, ZS_COUNT_FED_POSTS);
    }
}

/* Each trial spoils its send buffer after the post. Whoever is done leaves MPI until all are. */
static void post_together(zs_sim_actor_t *self)
{
    zs_sim_comm_t *comm = zs_sim_comm_open(1 + self->thread, NULL, self->ranks);
    uint64_t random = zs_sim_mix(zs_sim_seed(), (uint64_t)self->thread);

    for (int i = 0; i < CALLS; i++) {
        zs_sim_spec_t spec = zs_sim_random_spec(&random, self->ranks, 100 << 10);
        spec.form = i % 2 ? ZS_NONBLOCKING : ZS_PERSISTENT;
        spec.count += zs_divide_up(BEYOND_EAGER, zs_sim_model_element(&spec));
        zs_sim_trial_t *trial = zs_sim_post(comm, &spec);
        const zs_call_t *call = zs_sim_trial_call(trial);
        if (!self->process->settings.threads && !zs_sim_trial_is_complete(trial) &&
            call->feed.bucket) {
            (*(call->state == ZS_CALL_RUNNING ? &gave_up_midway : &gave_up_early))++;
        }
        zs_sim_finish(trial);
        zs_sim_meet();
    }
    count_outcomes(self);
    zs_sim_comm_close(comm);
}

START_TEST(a_post_ends_its_call_or_frees_its_buffer)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        zs_sim_run(&(zs_sim_config_t){.ranks = 2 + seed % 3,
                                      .threads = _i ? 2 : 1,
                                      .mode = _i == 2 ? ZS_SIM_PTHREADS : ZS_SIM_COROUTINES,
                                      .seed = seed,
                                      .has_cores = true,
                                      .tune = feed_small_calls},
                   post_together);
    }
    ck_assert(_i == 2 || fed_to_the_end > 0);
    ck_assert(_i > 0 || (gave_up_early > 0 && gave_up_midway > 0));
}
END_TEST

static const zs_sim_spec_t gather_with_holes = {
    .collective = ZS_ALLGATHER, .form = ZS_NONBLOCKING, .count = 80 << 10, .strided = true};

static void post_gathers_with_holes(zs_sim_actor_t *self)
{
    zs_sim_spec_t spec = gather_with_holes;

    for (spec.seed = 0; spec.seed < CALLS / 4; spec.seed++) {
        zs_sim_finish(zs_sim_post(self->world, &spec));
        zs_sim_meet();
    }
}

/* With rounds still to send, which must come from the bucket. */
static bool has_left_a_swap(zs_sim_trial_t *trial)
{
    const zs_call_t *call = zs_sim_trial_call(trial);

    if (zs_sim_trial_is_complete(trial) || !call->feed.bucket || !call->task.input.layout ||
        call->state != ZS_CALL_RUNNING || call->match->phase == ZS_MATCH_NEW) {
        return false;
    }
    const zs_exec_t *exec = &call->match->exec;
    return exec->algorithm == &zs_swap && exec->begun[1] + exec->depth < exec->rounds;
}

/* Each seems to be posting while the other posts, so rank 1 begins a swap and is left alone. */
static void post_gathers_in_turn(zs_sim_actor_t *self)
{
    zs_sim_spec_t spec = gather_with_holes;
    zs_team_t *team = self->world->team;

    zs_sim_call(self->world, &(zs_sim_spec_t){.collective = ZS_BARRIER});
    for (spec.seed = 0; spec.seed < CALLS / 4; spec.seed++) {
        uint64_t ticket = team->published + 1;
        zs_sim_trial_t *trial = NULL;

        for (int poster = 0; poster < 2; poster++) {
            zs_team_show_posting(team, ticket);
            zs_sim_meet();
            if (self->rank == poster) {
                trial = zs_sim_post(self->world, &spec);
                left_a_swap += has_left_a_swap(trial);
            }
            zs_sim_meet();
        }
        zs_team_show_posting(team, 0);
        zs_sim_finish(trial);
    }
}

START_TEST(a_post_may_leave_a_swap_of_buffers_with_holes)
{
    zs_sim_config_t config = {.ranks = 2, .has_cores = true, .tune = feed_small_calls};

    for (config.seed = 0; config.seed < SEEDS; config.seed++) {
        zs_sim_run(&config, post_gathers_with_holes);
    }
    for (config.seed = 0; config.seed < 4; config.seed++) {
        left_a_swap = 0;
        zs_sim_run(&config, post_gathers_in_turn);
        ck_assert_int_gt(left_a_swap, 0);
    }
}
END_TEST

/* The other rank seems to be posting, and never goes on until this post has returned. */
static void post_beside_a_stopped_rank(zs_sim_actor_t *self)
{
    zs_sim_spec_t spec = {.collective = ZS_ALLREDUCE, .form = ZS_NONBLOCKING, .count = 50000};
    zs_team_t *team = self->world->team;
    zs_sim_trial_t *trial = NULL;

    zs_sim_call(self->world, &(zs_sim_spec_t){.collective = ZS_BARRIER});
    zs_team_show_posting(team, team->published + 1);
    zs_sim_meet();
    if (self->rank == 0) {
        trial = zs_sim_post(self->world, &spec);
        ZS_SIM_REQUIRE(zs_sim_trial_call(trial)->feed.bucket, "the post did not try to feed");
    }
    zs_sim_meet();
    zs_sim_finish(trial ? trial : zs_sim_post(self->world, &spec));
}

START_TEST(a_post_returns_though_a_rank_stops_in_its_own)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 2, .has_cores = true}, post_beside_a_stopped_rank);
}
END_TEST

START_TEST(conflicting_posts_keep_one_order)
{
    static const zs_script_kind_t kinds[] = {ZS_SCRIPT_ONE_ORDER, ZS_SCRIPT_FIXED_INPUTS,
                                             ZS_SCRIPT_ANYTHING};
    static zs_script_t script;

    for (uint64_t seed = 0; seed < SCRIPTS; seed++) {
        zs_script_draw(&script, kinds[seed % 3], seed, seed % 3 > 0 && seed % 7 == 0);
        zs_script_draw_lists(&script, seed);
        script.world.has_cores = true;
        script.world.tune = feed_small_calls;
        zs_script_run(&script);
    }
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("feeding");
    TCase *tests = tcase_create("feeding");

    tcase_add_loop_test(tests, a_post_ends_its_call_or_frees_its_buffer, 0, 3);
    tcase_add_test(tests, a_post_may_leave_a_swap_of_buffers_with_holes);
    tcase_add_test(tests, a_post_returns_though_a_rank_stops_in_its_own);
    tcase_add_test(tests, conflicting_posts_keep_one_order);
    suite_add_tcase(suite, tests);
    return suite;
}
