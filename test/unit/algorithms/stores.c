/* The choice of a pipe's stores, on a clock that the test moves. */
#include "algorithms/stores.h"

#include <time.h>

#include "test/support/unit.h"

static bool is_faking;
static long nanoseconds;
static size_t fences;

int __real_clock_gettime(clockid_t clock, struct timespec *reading);

/* Check reads the clock too. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *reading)
{
    if (!is_faking) {
        return __real_clock_gettime(clock, reading);
    }
    *reading = (struct timespec){.tv_nsec = nanoseconds};
    return 0;
}

static void count_fence(void)
{
    fences++;
}

static const zs_memory_t memory = {.stream_fence = count_fence};

/* Returns how many of the rounds streamed. Each of those takes 2 µs. */
static size_t run(zs_stores_t *stores, size_t first, size_t end, long ordinary_nanoseconds)
{
    size_t streamed = 0;

    fences = 0;
    is_faking = true;
    for (size_t round = first; round < end; round++) {
        zs_stores_begin(stores, round);
        streamed += stores->streaming != NULL;
        nanoseconds += stores->streaming ? 2000 : ordinary_nanoseconds;
        /* An interrupt. */
        nanoseconds += round % 5 == 0 ? 100000 : 0;
        zs_stores_end(stores, round);
    }
    is_faking = false;
    ck_assert_uint_eq(fences, streamed);
    return streamed;
}

START_TEST(stores_follow_the_distance_of_the_readers)
{
    zs_stores_habit_t habit = {0};
    zs_stores_t stores;

    zs_stores_init(&stores, &memory, &habit, 1536);
    ck_assert_uint_eq(run(&stores, 0, 512, 2500), 4);
    ck_assert_uint_eq(run(&stores, 512, 1024, 6000), 504);
    ck_assert_uint_eq(run(&stores, 1024, 1536, 2000), 4);
}
END_TEST

START_TEST(calls_share_their_trials)
{
    zs_stores_habit_t habit = {0};
    zs_stores_t stores;

    /* The second trial would begin in the last round of the 27th call, and so waits. */
    for (int call = 0; call < 29; call++) {
        size_t expected = call < 27 ? 19 : 0;
        zs_stores_init(&stores, &memory, &habit, 19);
        ck_assert_uint_eq(run(&stores, 0, 19, call < 9 ? 6000 : 2000),
                          call == 0 ? 11 : expected + (size_t)(call == 27) * 4);
    }
}
END_TEST

START_TEST(a_short_pipeline_makes_no_trial)
{
    zs_stores_habit_t habit = {0};
    zs_stores_t stores;

    zs_stores_init(&stores, &memory, &habit, 15);
    ck_assert_uint_eq(run(&stores, 0, 15, 6000), 0);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("stores");
    TCase *tests = tcase_create("stores");

    tcase_add_test(tests, stores_follow_the_distance_of_the_readers);
    tcase_add_test(tests, calls_share_their_trials);
    tcase_add_test(tests, a_short_pipeline_makes_no_trial);
    suite_add_tcase(suite, tests);
    return suite;
}
