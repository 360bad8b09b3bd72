/* The CUDA kernels that copy, pack, unpack and fill, against the host's functions. */
#include <string.h>

#include "memory/layout.h"
#include "test/unit/memory/device_kernels.h"

enum { LONGEST_COPY = 600, ROOM = 1 << 17, MOST_ELEMENTS = 4, FILLER = 0x3c };

START_TEST(copies_of_any_alignment_and_length_arrive)
{
    static _Alignas(VECTOR) char from[ZS_MOST_COPIES][1024], to[ZS_MOST_COPIES][1024];
    uint64_t seed = 1;

    for (size_t shifts = 0; shifts < (size_t)VECTOR * VECTOR; shifts++) {
        size_t to_shift = shifts / VECTOR, from_shift = shifts % VECTOR, total = 0;
        zs_copy_launch_t launch;

        zs_test_random_bytes(&seed, from, sizeof(from));
        zs_grid_forbid_all();
        for (size_t i = 0; i < ZS_MOST_COPIES; i++) {
            size_t bytes = i <= VECTOR ? i : zs_test_random(&seed) % LONGEST_COPY;
            launch.copies[i].to = (uintptr_t)&to[i][to_shift];
            launch.copies[i].from = (uintptr_t)&from[i][from_shift];
            launch.copies[i].bytes = bytes;
            zs_grid_permit(&to[i][to_shift], bytes, true);
            zs_grid_permit(&from[i][from_shift], bytes, false);
            total += bytes;
        }
        zs_grid_copy(random_grid(&seed), ZS_MOST_COPIES, &launch);

        for (size_t i = 0; i < ZS_MOST_COPIES; i++) {
            ZS_REQUIRE(memcmp(&to[i][to_shift], &from[i][from_shift], launch.copies[i].bytes) == 0,
                       "copy %zu, from +%zu to +%zu", i, from_shift, to_shift);
        }
        zs_test_traffic_t traffic = zs_grid_traffic();
        ZS_REQUIRE(traffic.read == total && traffic.written == total, "bytes moved twice");
        ZS_REQUIRE(to_shift != from_shift || traffic.narrow < (size_t)4 * VECTOR * ZS_MOST_COPIES,
                   "more than the edges were narrow");
    }
}
END_TEST

/* Pieces that do not overlap, in whole words. They and the elements may each run backwards. */
static zs_layout_t *random_layout(uint64_t *seed, size_t word)
{
    zs_layout_t *layout = zs_layout_create(0);
    unsigned runs = 1 + zs_test_random(seed) % (zs_test_random(seed) % 4 == 0 ? 100 : 4);
    bool backwards = zs_test_random(seed) % 2;
    size_t at = zs_test_random(seed) % 3 * word;

    ZS_REQUIRE(layout != NULL, "no memory");
    for (unsigned run = 0; run < runs; run++) {
        size_t length = (1 + zs_test_random(seed) % 3) * word;
        size_t gap = zs_test_random(seed) % 2 * word;
        for (unsigned pieces = 1 + zs_test_random(seed) % (runs > 4 ? 2 : 20); pieces > 0;
             pieces--) {
            ptrdiff_t offset = backwards ? -(ptrdiff_t)(at + length) : (ptrdiff_t)at;
            ZS_REQUIRE(zs_layout_append(layout, offset, length), "no memory");
            at += length + gap;
        }
    }
    layout->extent = zs_test_random(seed) % 2 ? (ptrdiff_t)at : -(ptrdiff_t)at;
    return layout;
}

/* Cuts the runs into launches at random. Each names the range's elements, or all there are. */
static void launch_runs(zs_move_launch_t launch, const zs_layout_t *layout, uint64_t *seed)
{
    for (size_t first = 0; first < layout->run_count; first += (size_t)launch.run_count) {
        size_t most = zs_test_random(seed) % 2 ? ZS_MOST_RUNS : 1 + zs_test_random(seed) % 3;
        size_t left = layout->run_count - first;
        bool all = zs_test_random(seed) % 2;

        launch.first_element = all ? 0 : launch.offset / launch.size;
        launch.elements =
            all ? MOST_ELEMENTS
                : (launch.offset + launch.bytes - 1) / launch.size + 1 - launch.first_element;
        launch.run_count = (int32_t)(left < most ? left : most);
        for (int i = 0; i < launch.run_count; i++) {
            const zs_run_t *run = &layout->runs[first + (size_t)i];
            launch.runs[i].offset = run->offset;
            launch.runs[i].stride = run->stride;
            launch.runs[i].length = run->length;
            launch.runs[i].count = run->count;
            launch.runs[i].packed = run->packed;
        }
        zs_grid_move(random_grid(seed), &launch);
    }
}

typedef struct {
    _Alignas(VECTOR) char spread[ROOM], packed[ROOM / 2];
} sides_t;

static void check_move(zs_move_t move, size_t word, uint64_t seed, const sides_t *before)
{
    static sides_t actual, expected;
    const uint64_t trial = seed;
    zs_layout_t *layout = random_layout(&seed, word);
    size_t words = MOST_ELEMENTS * layout->size / word;
    size_t offset = zs_test_random(&seed) % words * word;
    size_t bytes = (1 + zs_test_random(&seed) % (words - offset / word)) * word;
    size_t origin = ROOM / 2 + word;

    actual = expected = *before;
    if (move == ZS_MOVE_PACK) {
        zs_layout_pack(layout, (uintptr_t)&expected.spread[origin], offset, &expected.packed[word],
                       bytes);
    } else {
        if (move == ZS_MOVE_FILL) {
            memset(&expected.packed[word], FILLER, bytes);
        }
        zs_layout_unpack(layout, (uintptr_t)&expected.spread[origin], offset,
                         &expected.packed[word], bytes);
        memcpy(&expected.packed[word], &before->packed[word], bytes);
    }

    zs_grid_forbid_all();
    zs_grid_permit(actual.spread, ROOM, move != ZS_MOVE_PACK);
    zs_grid_permit(&actual.packed[word], bytes, move == ZS_MOVE_PACK);
    launch_runs((zs_move_launch_t){.origin = (uintptr_t)&actual.spread[origin],
                                   .size = layout->size,
                                   .extent = layout->extent,
                                   .offset = offset,
                                   .bytes = bytes,
                                   .packed = move == ZS_MOVE_FILL ? FILLER
                                                                  : (uintptr_t)&actual.packed[word],
                                   .move = move,
                                   .word = (int32_t)word},
                layout, &seed);
    zs_layout_release(layout);

    zs_test_traffic_t traffic = zs_grid_traffic();
    ZS_REQUIRE(memcmp(&actual, &expected, sizeof(actual)) == 0 && traffic.written == bytes &&
                   (word < VECTOR || traffic.narrow == 0),
               "move=%d word=%zu seed=%llu", (int)move, word, (unsigned long long)trial);
}

START_TEST(any_range_of_any_layout_moves_as_on_the_host)
{
    static sides_t before;
    uint64_t seed = 1;

    zs_test_random_bytes(&seed, &before, sizeof(before));
    for (size_t word = 1; word <= (_i == ZS_MOVE_FILL ? 1 : VECTOR); word *= 2) {
        for (seed = 0; seed < 500; seed++) {
            check_move((zs_move_t)_i, word, seed, &before);
        }
    }
}
END_TEST

/* A kernel that visited the whole element would not finish. */
START_TEST(a_few_bytes_of_a_huge_element_cost_little)
{
    const uint64_t pieces = UINT64_C(1) << 50, skipped = pieces / 2 + 1;
    const char spread[] = "a.b.c.d";
    char packed[5] = "";
    zs_move_launch_t launch = {.origin = (uintptr_t)spread - 2 * skipped,
                               .size = pieces,
                               .offset = skipped,
                               .bytes = 4,
                               .elements = 1,
                               .packed = (uintptr_t)packed,
                               .move = ZS_MOVE_PACK,
                               .word = 1,
                               .run_count = 1,
                               .runs = {{.stride = 2, .length = 1, .count = pieces}}};

    zs_grid_forbid_all();
    zs_grid_permit(spread, sizeof(spread), false);
    zs_grid_permit(packed, 4, true);
    zs_grid_move((zs_test_grid_t){1, 3}, &launch);
    ck_assert_str_eq(packed, "abcd");
}
END_TEST

TCase *zs_device_moves(void)
{
    TCase *cases = tcase_create("moves");
    tcase_add_test(cases, copies_of_any_alignment_and_length_arrive);
    tcase_add_loop_test(cases, any_range_of_any_layout_moves_as_on_the_host, ZS_MOVE_PACK,
                        ZS_MOVE_FILL + 1);
    tcase_add_test(cases, a_few_bytes_of_a_huge_element_cost_little);
    return cases;
}
