/*
 * Runs world after world of short random programs. All of a world follows from its seed.
 *
 *   ZSHARD_SIM_PROGRAMS  how many programs to run
 *   ZSHARD_SIM_SECONDS   or else for how long
 *   ZSHARD_SIM_FIRST     the first seed
 *   ZSHARD_SIM_SEED      replays that one world
 */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "test/sim/world/program.h"
#include "test/sim/world/script.h"

enum {
    PROGRAMS = 4000,
    PROGRAMS_A_WORLD = 40,
    MOST_STEPS = 8,
    SECONDS_A_WORLD = 300,
    WORLDS_A_REPORT = 2000
};

/* Shared with Check's parent, which so can name the seed however the test ended. */
static struct {
    uint64_t seed;
    bool is_running;
} * current;

/* Most programs are cheap, so that there can be many. */
static size_t draw_most_bytes(uint64_t *random)
{
    unsigned percent = zs_test_random(random) % 100;

    if (percent < 2) {
        return (size_t)600 << 10;
    }
    if (percent < 10) {
        return (size_t)70 << 10;
    }
    return percent < 50 ? (size_t)17 << 10 : 600;
}

static void run_programs(zs_sim_actor_t *self)
{
    uint64_t random = zs_sim_mix(zs_sim_seed(), 0x5eed + (uint64_t)self->thread);

    for (int number = 0; number < PROGRAMS_A_WORLD; number++) {
        int steps = 1 + (int)(zs_test_random(&random) % MOST_STEPS);
        zs_sim_faulty_program(self, number, steps, draw_most_bytes(&random));
    }
}

static zs_sim_placement_t draw_placement(uint64_t *random)
{
    static const zs_sim_placement_t spread[] = {{.machines = "aabb"},
                                                {.machines = "aaabbc"},
                                                {.machines = "ab"},
                                                {.machines = "abb"},
                                                {.ranks_each = 1},
                                                {.containers = "abba-"},
                                                {.machines = "aab", .containers = "abaa"}};

    return zs_test_random(random) % 2
               ? spread[zs_test_random(random) % (sizeof spread / sizeof *spread)]
               : (zs_sim_placement_t){0};
}

/* Returns how many programs the world ran. */
static uint64_t run_world(uint64_t seed)
{
    static const int sizes[] = {2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 5, 7};
    static zs_script_t script;
    uint64_t random = zs_sim_mix(seed, 0x3031d);
    zs_sim_placement_t placement = draw_placement(&random);
    bool threads = zs_test_random(&random) % 8 == 0;
    bool has_cores =
        !placement.machines && !placement.ranks_each && !placement.containers && seed % 2;

    /* Ranks that post in different orders need a model of all their heaps, and so a world. */
    if (zs_test_random(&random) % 2) {
        zs_script_draw(&script, ZS_SCRIPT_FIXED_INPUTS + zs_test_random(&random) % 3, seed,
                       threads);
        zs_script_draw_lists(&script, random);
        script.world.placement = placement;
        script.world.has_cores = has_cores;
        zs_script_run(&script);
        return 1;
    }
    zs_sim_config_t world = {.placement = placement,
                             .threads = 1 + threads,
                             .has_cores = has_cores,
                             .seed = seed,
                             .may_say = ZS_SIM_NO_BUCKET,
                             .may_also_say = ZS_SIM_MISMATCH};
    world.ranks = sizes[zs_test_random(&random) % (sizeof sizes / sizeof *sizes)];
    world.tune = zs_test_random(&random) % 3 ? zs_sim_random_settings : NULL;
    zs_sim_run(&world, run_programs);
    return (uint64_t)world.threads * PROGRAMS_A_WORLD;
}

static uint64_t variable(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);

    return text ? strtoull(text, NULL, 10) : otherwise;
}

static void report(uint64_t programs, uint64_t first, uint64_t end)
{
    printf("%" PRIu64 " programs passed, of seeds %" PRIu64 " to %" PRIu64 "\n", programs, first,
           end - 1);
    (void)fflush(stdout);
}

START_TEST(every_seeds_programs_match_the_model)
{
    uint64_t first = variable("ZSHARD_SIM_SEED", variable("ZSHARD_SIM_FIRST", 0));
    uint64_t seconds = variable("ZSHARD_SIM_SECONDS", UINT64_MAX);
    uint64_t wanted = variable("ZSHARD_SIM_PROGRAMS", seconds < UINT64_MAX ? UINT64_MAX : PROGRAMS);
    uint64_t programs = 0;
    uint64_t seed = first;
    time_t began = time(NULL);

    (void)signal(SIGALRM, SIG_DFL);
    current->is_running = true;
    do {
        current->seed = seed;
        alarm(SECONDS_A_WORLD);
        programs += run_world(seed++);
        if ((seed - first) % WORLDS_A_REPORT == 0) {
            report(programs, first, seed);
        }
    } while (!getenv("ZSHARD_SIM_SEED") && programs < wanted &&
             (uint64_t)(time(NULL) - began) < seconds);
    current->is_running = false;
    report(programs, first, seed);
}
END_TEST

static void share_seed(void)
{
    current =
        mmap(NULL, sizeof *current, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert(current != MAP_FAILED);
}

static void name_failed_seed(void)
{
    if (current->is_running) {
        printf("To replay the failure: ZSHARD_SIM_SEED=%" PRIu64 " %s\n", current->seed,
               program_invocation_name);
    }
    munmap(current, sizeof *current);
}

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("seeds");
    TCase *tests = tcase_create("seeds");

    tcase_add_unchecked_fixture(tests, share_seed, name_failed_seed);
    tcase_set_timeout(tests, 0);
    tcase_add_test(tests, every_seeds_programs_match_the_model);
    suite_add_tcase(suite, tests);
    return suite;
}
