/* The arithmetic of who owns which bytes. */
#include "algorithms/patterns/shards.h"
#include "test/support/unit.h"

START_TEST(clipping_counts_the_bytes_below_the_end)
{
    for (size_t i = 0; i < 1000; i++) {
        size_t offset = i % 10, bytes = i / 10 % 10, end = i / 100, below = 0;
        for (size_t at = offset; at < offset + bytes; at++) {
            below += at < end;
        }
        ZS_REQUIRE(zs_clip(offset, bytes, end) == below, "%zu + %zu to %zu", offset, bytes, end);
    }
}
END_TEST

START_TEST(rounding_up_gives_the_least_multiple)
{
    for (size_t i = 0; i < 1000; i++) {
        size_t amount = i % 100, unit = 1 + i / 100;
        size_t rounded = zs_round_up(amount, unit);
        ZS_REQUIRE(rounded % unit == 0 && rounded >= amount && rounded < amount + unit,
                   "%zu to a multiple of %zu", amount, unit);
    }
}
END_TEST

START_TEST(shards_follow_each_other_past_4_gib)
{
    const size_t large = (size_t)3 << 30;
    const zs_shards_t even = {large, NULL};
    const zs_shards_t ragged = {large, (const size_t[]){0, large, large, 2 * large - 1}};

    ck_assert_uint_eq(zs_shard_start(&even, 2), 2 * large);
    ck_assert_uint_eq(zs_shard_bytes(&even, 2), large);
    ck_assert_uint_eq(zs_shard_bytes(&ragged, 1), 0);
    ck_assert_uint_eq(zs_shard_start(&ragged, 2), large);
    ck_assert_uint_eq(zs_shard_bytes(&ragged, 2), large - 1);
}
END_TEST

START_TEST(the_next_rank_wraps)
{
    ck_assert_int_eq(zs_next_rank(0, 1), 0);
    ck_assert_int_eq(zs_next_rank(1, 3), 2);
    ck_assert_int_eq(zs_next_rank(2, 3), 0);
}
END_TEST

START_TEST(a_cut_never_splits_an_element)
{
    for (size_t element = 1; element < 300; element++) {
        ZS_REQUIRE(zs_cut_unit(element) % element == 0, "an element of %zu bytes", element);
    }
    ck_assert_uint_eq(zs_cut_unit(4), ZS_CACHE_LINE);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("shards");
    TCase *tests = tcase_create("shards");

    tcase_add_test(tests, clipping_counts_the_bytes_below_the_end);
    tcase_add_test(tests, rounding_up_gives_the_least_multiple);
    tcase_add_test(tests, shards_follow_each_other_past_4_gib);
    tcase_add_test(tests, the_next_rank_wraps);
    tcase_add_test(tests, a_cut_never_splits_an_element);
    suite_add_tcase(suite, tests);
    return suite;
}
