/* The arena alone, over the stand-in transport. */
#include <string.h>

#include "engine/state/arena.h"
#include "test/sim/world/transport.h"
#include "test/support/unit.h"

enum {
    SEGMENT = 64 << 10,
    LIMIT = 4 * SEGMENT,
    READERS = 3,
    FILLS_SEGMENT = SEGMENT - ZS_LINE_PAIR
};

static zs_tl_t *tl;
static zs_arena_t arena;
static zs_tl_error_t error;

static void set_up(void)
{
    static const zs_topology_t topology;

    tl = zs_tl_create(&error);
    zs_arena_init(&arena, tl, &topology, SEGMENT, LIMIT);
}

static void tear_down(void)
{
    zs_arena_destroy(&arena);
    zs_tl_destroy(tl);
    zs_sim_tl_reset();
}

static zs_block_t *take(size_t bytes)
{
    zs_block_t *block = zs_arena_take(&arena, bytes, READERS, &error);

    ZS_REQUIRE(block, "no block of %zu bytes: %s", bytes, error.text);
    return block;
}

static void leave_all(const zs_block_t *block)
{
    for (int reader = 0; reader < block->readers; reader++) {
        zs_block_leave(block->data, reader);
    }
}

START_TEST(a_peer_finds_a_block_by_its_ref)
{
    zs_tl_t *other = zs_tl_create(&error);
    zs_tl_address_t address;

    ck_assert(zs_tl_address(tl, &address, &error));
    zs_tl_peer_t *peer = zs_tl_connect(other, &address, &error);
    for (size_t bytes = 1; bytes < SEGMENT; bytes *= 3) {
        const zs_block_t *block = take(bytes);
        ck_assert_ptr_eq(zs_block_open(peer, block->ref, &error), block->data);
        ck_assert_uint_eq((uintptr_t)block->data % ZS_LINE_PAIR, 0);
    }
    zs_tl_destroy(other);
}
END_TEST

START_TEST(a_retired_block_is_reused_only_after_its_last_reader)
{
    zs_block_t *block = take(LIMIT - ZS_LINE_PAIR);
    const char *data = block->data;

    zs_block_retire(block);
    for (int reader = 0; reader < READERS; reader++) {
        zs_arena_trim(&arena, reader, 0);
        ck_assert(zs_arena_has_readers(&arena));
        ck_assert_ptr_null(zs_arena_take(&arena, 1, READERS, &error));
        zs_block_leave(data, (reader + _i) % READERS);
    }
    block = take(1);
    ck_assert_ptr_eq(block->data, data);
    ck_assert(zs_block_first_reader(block) >= 0);
    ck_assert(!zs_arena_has_readers(&arena));
}
END_TEST

START_TEST(stalled_blocks_hide_no_finished_one)
{
    zs_block_t *blocks[32];

    for (int i = 0; i < 32; i++) {
        blocks[i] = take(SEGMENT / 32 - ZS_LINE_PAIR);
    }
    for (int i = 0; i < 32; i++) {
        zs_block_retire(blocks[i]);
    }
    const char *data = blocks[20]->data;
    leave_all(blocks[20]);
    ck_assert_ptr_eq(take(1)->data, data);
}
END_TEST

START_TEST(a_segment_goes_back_only_after_a_whole_idle_time)
{
    zs_block_give_back(take(1));
    zs_arena_trim(&arena, 100, 10);
    zs_block_give_back(take(1));
    zs_arena_trim(&arena, 110, 10);
    zs_arena_trim(&arena, 119, 10);
    ck_assert_uint_eq(zs_sim_tl_mapped(tl), SEGMENT);
    zs_arena_trim(&arena, 120, 10);
    ck_assert_uint_eq(zs_sim_tl_mapped(tl), 0);
}
END_TEST

START_TEST(unused_segments_make_way_for_a_larger_one_but_not_for_one_past_the_limit)
{
    zs_block_t *first = take(FILLS_SEGMENT);

    zs_block_give_back(take(FILLS_SEGMENT));
    zs_block_give_back(first);
    ck_assert_ptr_null(zs_arena_take(&arena, LIMIT, READERS, &error));
    ck_assert_ptr_nonnull(strstr(error.text, "at most 262144 bytes"));
    ck_assert_uint_eq(zs_sim_tl_mapped(tl), 2 * (size_t)SEGMENT);
    take(LIMIT - ZS_LINE_PAIR);
    ck_assert_uint_eq(zs_sim_tl_mapped(tl), LIMIT);
}
END_TEST

START_TEST(a_refused_segment_is_asked_for_again_at_its_least_size)
{
    zs_sim_tl_faults(tl)->segments_above = SEGMENT / 2;
    ck_assert_ptr_null(zs_arena_take(&arena, SEGMENT / 2, READERS, &error));
    ck_assert_ptr_nonnull(strstr(error.text, "simulated failure"));
    ck_assert_uint_eq(zs_arena_first_segment(&arena), 0);
    ck_assert_uint_eq(take(1000)->ref.segment, 1);
    ck_assert_uint_eq(zs_arena_first_segment(&arena), 1);
}
END_TEST

START_TEST(blocks_never_overlap_and_all_come_back_as_one)
{
    enum { HELD = 40 };
    struct {
        zs_block_t *block;
        size_t bytes;
    } held[HELD] = {0};
    uint64_t random = _i;

    zs_block_give_back(take(LIMIT - ZS_LINE_PAIR));
    for (int step = 0; step < 4000 + HELD; step++) {
        int i = step < 4000 ? (int)(zs_test_random(&random) % HELD) : step - 4000;
        zs_block_t *block = held[i].block;
        held[i].block = NULL;
        if (block) {
            for (size_t at = 0; at < held[i].bytes; at++) {
                ZS_REQUIRE(block->data[at] == i + 1, "block %d was overwritten at %zu", i, at);
            }
            ZS_REQUIRE(!*zs_block_flag(block->data, block->readers - 1), "a flag was overwritten");
            leave_all(block);
            (step % 2 ? zs_block_retire : zs_block_give_back)(block);
        } else if (step < 4000) {
            held[i].bytes = 1 + zs_test_random(&random) % 16000;
            held[i].block = zs_arena_take(&arena, held[i].bytes, 1 + step % 300, &error);
        }
        if (held[i].block) {
            memset(held[i].block->data, i + 1, held[i].bytes);
        }
    }
    ck_assert_uint_eq(take(LIMIT - ZS_LINE_PAIR)->ref.segment, 1);
}
END_TEST

START_TEST(a_part_of_the_base_serves_as_one_segment_again_and_again)
{
    zs_tl_size_base(tl, SEGMENT, 0, 1);
    ck_assert(zs_tl_take_base_part(tl, SEGMENT, &arena.base_part));
    for (int round = 0; round < 2; round++) {
        zs_block_t *first = take(FILLS_SEGMENT);
        zs_block_t *second = take(1);
        ck_assert(zs_tl_is_base_part(first->ref.segment));
        ck_assert(!zs_tl_is_base_part(second->ref.segment));
        zs_block_give_back(first);
        zs_block_give_back(second);
        zs_arena_trim(&arena, 0, 0);
        ck_assert_uint_eq(arena.mapped, 0);
    }
}
END_TEST

static int count_segments(void)
{
    int count = 0;

    ZS_LIST_EACH (link, &arena.regions) {
        count++;
    }
    return count;
}

START_TEST(ever_larger_blocks_leave_few_segments_behind)
{
    arena.limit = SIZE_MAX;
    for (size_t bytes = SEGMENT; bytes < 1000 * (size_t)SEGMENT; bytes += bytes / 2) {
        zs_block_give_back(take(bytes));
        ck_assert_int_le(count_segments(), 3);
    }
}
END_TEST

START_TEST(each_segment_doubles_an_arena_that_is_full)
{
    arena.limit = SIZE_MAX;
    for (int i = 0; i < 256; i++) {
        take(FILLS_SEGMENT);
    }
    ck_assert_int_eq(count_segments(), 9);
}
END_TEST

/* Each of two ranks has `share` free, with what the arena holds now. */
static void leave_free(size_t share)
{
    arena.sharers = 2;
    zs_sim_tl_faults(tl)->room = zs_sim_tl_mapped(tl) + 2 * share;
}

static bool is_retry(size_t bytes)
{
    return !zs_arena_take(&arena, bytes, READERS, &error) && strstr(error.text, "is free");
}

START_TEST(it_grows_to_a_third_of_its_share_of_free_memory)
{
    leave_free((size_t)3 * SEGMENT);
    ck_assert(is_retry(SEGMENT));
    take(FILLS_SEGMENT);
    leave_free((size_t)2 * SEGMENT);
    ck_assert(is_retry(1));
    leave_free((size_t)5 * SEGMENT);
    take(FILLS_SEGMENT);
}
END_TEST

START_TEST(an_unused_segment_makes_way_for_a_larger_one_in_little_memory)
{
    zs_block_give_back(take(FILLS_SEGMENT));
    leave_free((size_t)5 * SEGMENT);
    take(SEGMENT + FILLS_SEGMENT);
    ck_assert_uint_eq(arena.mapped, (size_t)2 * SEGMENT);
}
END_TEST

START_TEST(unused_segments_go_back_at_once_when_memory_fills)
{
    take(FILLS_SEGMENT);
    zs_block_give_back(take(FILLS_SEGMENT));
    leave_free((size_t)2 * SEGMENT);
    zs_arena_heed_shortage(&arena, 1);
    ck_assert_uint_eq(arena.mapped, (size_t)2 * SEGMENT);
    leave_free(SEGMENT);
    zs_arena_heed_shortage(&arena, 2);
    ck_assert_uint_eq(arena.mapped, SEGMENT);
}
END_TEST

/* Its pages may never have been touched. */
START_TEST(the_rest_of_a_segment_in_use_is_not_taken_for_free_memory)
{
    zs_block_give_back(take(LIMIT - ZS_LINE_PAIR));
    take(1);
    leave_free(SEGMENT);
    zs_arena_heed_shortage(&arena, 1);
    ck_assert(is_retry(SEGMENT));
    take(SEGMENT / 4);
    leave_free(LIMIT);
    zs_arena_heed_shortage(&arena, 2);
    take((size_t)3 * SEGMENT);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("arena");
    TCase *tests = tcase_create("arena");

    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_peer_finds_a_block_by_its_ref);
    tcase_add_loop_test(tests, a_retired_block_is_reused_only_after_its_last_reader, 0, READERS);
    tcase_add_test(tests, stalled_blocks_hide_no_finished_one);
    tcase_add_test(tests, a_segment_goes_back_only_after_a_whole_idle_time);
    tcase_add_test(tests, unused_segments_make_way_for_a_larger_one_but_not_for_one_past_the_limit);
    tcase_add_test(tests, a_refused_segment_is_asked_for_again_at_its_least_size);
    tcase_add_loop_test(tests, blocks_never_overlap_and_all_come_back_as_one, 0, 3);
    tcase_add_test(tests, a_part_of_the_base_serves_as_one_segment_again_and_again);
    tcase_add_test(tests, ever_larger_blocks_leave_few_segments_behind);
    tcase_add_test(tests, each_segment_doubles_an_arena_that_is_full);
    tcase_add_test(tests, it_grows_to_a_third_of_its_share_of_free_memory);
    tcase_add_test(tests, an_unused_segment_makes_way_for_a_larger_one_in_little_memory);
    tcase_add_test(tests, unused_segments_go_back_at_once_when_memory_fills);
    tcase_add_test(tests, the_rest_of_a_segment_in_use_is_not_taken_for_free_memory);
    suite_add_tcase(suite, tests);
    return suite;
}
