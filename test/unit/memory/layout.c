/* Layouts and buffers, against a plain list of where each packed byte lies. */
#include <string.h>

#include "memory/buffer.h"
#include "test/support/unit.h"

enum { TRIALS = 200, MOST_BYTES = 10000, ARENA = 1 << 17 };

/* Whole elements of a random layout, in an arena of noise. No two bytes share a place. */
typedef struct {
    zs_buffer_t buffer;
    size_t places[MOST_BYTES];
    char arena[ARENA];
    char expected[ARENA];
} sample_t;

static sample_t one, other;

static size_t below(uint64_t *seed, size_t limit)
{
    return zs_test_random(seed) % limit;
}

static void append(zs_layout_t *layout, ptrdiff_t offset, size_t length)
{
    ZS_REQUIRE(zs_layout_append(layout, offset, length), "out of memory");
}

/* Runs that go up or down, whose pieces may touch or be empty. Returns the bytes spanned. */
static size_t append_runs(zs_layout_t *layout, uint64_t *seed, ptrdiff_t start, ptrdiff_t *offsets)
{
    static const size_t lengths[] = {1, 2, 3, 4, 8, 12, 16, 37, 0};
    size_t span = 0;
    size_t size = 0;
    for (size_t runs = 1 + below(seed, 2) * below(seed, 8); runs > 0; runs--) {
        size_t length = lengths[below(seed, size == 0 ? 8 : 9)];
        size_t stride = length + below(seed, 3);
        size_t count = 1 + below(seed, 2) * below(seed, 7);
        bool downward = below(seed, 3) == 0;
        for (size_t i = 0; i < count; i++) {
            ptrdiff_t offset = start + (ptrdiff_t)(span + (downward ? count - 1 - i : i) * stride);
            append(layout, offset, length);
            for (size_t byte = 0; byte < length; byte++) {
                offsets[size++] = offset + (ptrdiff_t)byte;
            }
        }
        span += count * stride;
    }
    return span;
}

static void draw(sample_t *sample, uint64_t *seed, bool with_layout)
{
    static ptrdiff_t offsets[MOST_BYTES];
    zs_layout_release(sample->buffer.layout);
    sample->buffer = zs_buffer_of(sample->arena + ARENA / 2);
    ptrdiff_t extent = 1;
    size_t size = 1;
    offsets[0] = 0;
    if (with_layout) {
        zs_layout_t *layout = zs_layout_create(0);
        extent = (ptrdiff_t)append_runs(layout, seed, (ptrdiff_t)below(seed, 200) - 100, offsets);
        layout->extent = extent = below(seed, 2) ? extent : -extent;
        size = layout->size;
        sample->buffer.layout = layout;
    }
    for (size_t i = 0; i < MOST_BYTES; i++) {
        sample->places[i] =
            (size_t)(ARENA / 2 + (ptrdiff_t)(i / size) * extent + offsets[i % size]);
    }
    zs_test_random_bytes(seed, sample->arena, ARENA);
    memcpy(sample->expected, sample->arena, ARENA);
}

static void require_expected(const sample_t *sample, int trial)
{
    ZS_REQUIRE(memcmp(sample->arena, sample->expected, ARENA) == 0, "trial %d", trial);
}

/* `pieces` holds `count` offsets, each followed by its length. */
static zs_layout_t *layout_of(ptrdiff_t extent, size_t count, const ptrdiff_t *pieces)
{
    zs_layout_t *layout = zs_layout_create(extent);
    for (size_t i = 0; i < count; i++) {
        append(layout, pieces[2 * i], (size_t)pieces[2 * i + 1]);
    }
    return layout;
}

START_TEST(any_packed_range_is_read_and_written_exactly)
{
    uint64_t seed = 1;
    for (int trial = 0; trial < TRIALS; trial++) {
        draw(&one, &seed, trial % 10 > 0);
        for (int range = 0; range < 20; range++) {
            char packed[MOST_BYTES / 2];
            size_t offset = below(&seed, MOST_BYTES / 2);
            size_t bytes = below(&seed, range % 2 ? 20 : sizeof(packed));
            packed[bytes] = 'x';
            zs_buffer_read(one.buffer, offset, packed, bytes, NULL);
            ZS_REQUIRE(packed[bytes] == 'x', "trial %d", trial);
            for (size_t i = 0; i < bytes; i++) {
                char *expected = &one.expected[one.places[offset + i]];
                ZS_REQUIRE(packed[i] == *expected, "trial %d, byte %zu", trial, offset + i);
                *expected = packed[i] = (char)zs_test_random(&seed);
            }
            zs_buffer_write(one.buffer, offset, packed, bytes, NULL);
        }
        require_expected(&one, trial);
    }
}
END_TEST

START_TEST(offsets_past_4_gib_are_reached)
{
    /* Only the far end of each layout is real memory: an origin need not be an address. */
    const size_t far = (size_t)5 << 30;
    const char bytes[] = "abcdefgh";
    char packed[4];

    zs_layout_t *layout = layout_of(2, 1, (ptrdiff_t[]){0, 1});
    zs_layout_pack(layout, (uintptr_t)bytes - 2 * far, far, packed, 4);
    ck_assert_mem_eq(packed, "aceg", 4);
    zs_layout_release(layout);

    layout = layout_of(4, 2, (ptrdiff_t[]){2, 1, 0, 1});
    zs_layout_pack(layout, (uintptr_t)bytes - 2 * far, far, packed, 4);
    ck_assert_mem_eq(packed, "cage", 4);
    zs_layout_release(layout);

    layout = layout_of(0, 2, (ptrdiff_t[]){0, (ptrdiff_t)far + 2, (ptrdiff_t)far + 4, 2});
    zs_layout_pack(layout, (uintptr_t)bytes - far, far, packed, 4);
    ck_assert_mem_eq(packed, "abef", 4);
    zs_layout_release(layout);
}
END_TEST

START_TEST(absolute_addresses_and_a_zero_extent_work)
{
    const char bytes[] = "abcd";
    char packed[6];
    zs_layout_t *layout =
        layout_of(0, 2, (ptrdiff_t[]){(ptrdiff_t)&bytes[3], 1, (ptrdiff_t)bytes, 2});
    zs_layout_pack(layout, 0, 0, packed, 6);
    ck_assert_mem_eq(packed, "dabdab", 6);
    zs_layout_release(layout);
}
END_TEST

START_TEST(an_empty_layout_touches_nothing)
{
    zs_layout_t *layout = layout_of(8, 1, (ptrdiff_t[]){40, 0});
    ck_assert(layout->size == 0 && layout->run_count == 0 && layout->low == layout->high);
    ck_assert(zs_layout_is_dense(layout, 3));
    zs_layout_pack(layout, 0, 0, NULL, 0);
    zs_layout_unpack(layout, 0, 0, NULL, 0);
    zs_layout_release(layout);
}
END_TEST

START_TEST(a_vector_of_structures_is_one_run)
{
    zs_layout_t *layout = zs_layout_create(0);
    for (ptrdiff_t i = 0; i < 1000; i++) {
        append(layout, -16 * i, 8);
        append(layout, -16 * i + 8, 4);
    }
    ck_assert_uint_eq(layout->run_count, 1);
    ck_assert_uint_eq(layout->size, 12000);
    ck_assert_int_eq(layout->low, -15984);
    ck_assert_int_eq(layout->high, 12);
    zs_layout_release(layout);
}
END_TEST

START_TEST(only_unbroken_ascending_bytes_are_dense)
{
    zs_layout_t *whole = layout_of(8, 2, (ptrdiff_t[]){4, 4, 8, 4});
    zs_layout_t *padded = layout_of(16, 1, (ptrdiff_t[]){0, 12});
    zs_layout_t *swapped = layout_of(8, 2, (ptrdiff_t[]){4, 4, 0, 4});
    ck_assert(zs_layout_is_dense(whole, 5) && whole->low == 4);
    ck_assert(zs_layout_is_dense(padded, 1) && !zs_layout_is_dense(padded, 2));
    ck_assert(zs_layout_is_dense(swapped, 0) && !zs_layout_is_dense(swapped, 1));
    zs_layout_release(whole);
    zs_layout_release(padded);
    zs_layout_release(swapped);
}
END_TEST

START_TEST(equality_ignores_how_the_bytes_were_appended)
{
    uint64_t seed = 2;
    for (int trial = 0; trial < TRIALS; trial++) {
        static ptrdiff_t offsets[MOST_BYTES];
        zs_layout_t *by_piece = zs_layout_create(1);
        zs_layout_t *by_byte = zs_layout_create(1);
        append_runs(by_piece, &seed, 0, offsets);
        for (size_t i = 0; i < by_piece->size; i++) {
            ZS_REQUIRE(!zs_layout_equal(by_piece, by_byte), "trial %d", trial);
            append(by_byte, offsets[i], 1);
        }
        ck_assert(zs_layout_equal(by_piece, by_byte));
        by_byte->extent++;
        ck_assert(!zs_layout_equal(by_piece, by_byte) && !zs_layout_equal(by_piece, NULL));
        zs_layout_release(by_piece);
        zs_layout_release(by_byte);
    }
    ck_assert(zs_layout_equal(NULL, NULL));
}
END_TEST

START_TEST(a_retained_layout_outlives_its_first_owner)
{
    zs_layout_t *layout = layout_of(8, 1, (ptrdiff_t[]){0, 4});
    zs_layout_retain(layout);
    zs_layout_release(layout);
    ck_assert_uint_eq(atomic_load(&layout->references), 1);
    zs_layout_release(layout);
    zs_layout_retain(NULL);
    zs_layout_release(NULL);
}
END_TEST

START_TEST(copies_between_any_layouts_keep_bytes_and_digest)
{
    uint64_t seed = 3;
    for (int trial = 0; trial < TRIALS; trial++) {
        draw(&one, &seed, trial % 3 > 0);
        draw(&other, &seed, trial % 4 > 0);
        size_t bytes = below(&seed, trial % 5 ? MOST_BYTES : 300);
        for (size_t i = 0; i < bytes; i++) {
            other.expected[other.places[i]] = one.arena[one.places[i]];
        }
        zs_buffer_copy(other.buffer, one.buffer, bytes, trial % 8 ? NULL : zs_host_memory("auto"));
        require_expected(&one, trial);
        require_expected(&other, trial);

        zs_digest_t digest = zs_buffer_digest(one.buffer, bytes);
        ck_assert(zs_digest_equal(digest, zs_buffer_digest(other.buffer, bytes)));
        if (bytes > 0) {
            other.arena[other.places[below(&seed, bytes)]] ^= 1;
            ck_assert(!zs_digest_equal(digest, zs_buffer_digest(other.buffer, bytes)));
        }
    }
}
END_TEST

START_TEST(fill_leaves_the_gaps_alone)
{
    uint64_t seed = 4;
    for (int trial = 0; trial < TRIALS; trial++) {
        draw(&one, &seed, trial % 4 > 0);
        size_t offset = below(&seed, MOST_BYTES);
        size_t bytes = below(&seed, MOST_BYTES - offset);
        for (size_t i = 0; i < bytes; i++) {
            one.expected[one.places[offset + i]] = 0x7e;
        }
        zs_buffer_fill(one.buffer, offset, 0x7e, bytes);
        require_expected(&one, trial);
    }
}
END_TEST

Suite *zs_test_suite(void)
{
    TCase *tests = tcase_create("layout");
    tcase_add_test(tests, any_packed_range_is_read_and_written_exactly);
    tcase_add_test(tests, offsets_past_4_gib_are_reached);
    tcase_add_test(tests, absolute_addresses_and_a_zero_extent_work);
    tcase_add_test(tests, an_empty_layout_touches_nothing);
    tcase_add_test(tests, a_vector_of_structures_is_one_run);
    tcase_add_test(tests, only_unbroken_ascending_bytes_are_dense);
    tcase_add_test(tests, equality_ignores_how_the_bytes_were_appended);
    tcase_add_test(tests, a_retained_layout_outlives_its_first_owner);
    tcase_add_test(tests, copies_between_any_layouts_keep_bytes_and_digest);
    tcase_add_test(tests, fill_leaves_the_gaps_alone);
    Suite *suite = suite_create("layout");
    suite_add_tcase(suite, tests);
    return suite;
}
