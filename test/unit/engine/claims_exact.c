/* The guard's table gives the answers of a map of every byte, with memory and without. */
#include "test/unit/engine/claims_shared.h"

/* The map has two halves, which lie far apart in memory, as the parts of an MPI_BOTTOM type may. */
enum { HALF = 1 << 15, WORDS = 2 * HALF / 64, CALLS = 24 };
#define FAR ((uintptr_t)1 << 46)

typedef struct {
    uint64_t bits[WORDS];
} map_t;

typedef struct {
    zs_test_call_t call;
    map_t reads, writes;
    bool live;
} entry_t;

static uint64_t seed;
/* How far apart a round's buffers may start, and a stride that many of them share. */
static ptrdiff_t spread, period;

static ptrdiff_t between(ptrdiff_t low, ptrdiff_t high)
{
    return low + (ptrdiff_t)(zs_test_random(&seed) % (uint32_t)(high - low + 1));
}

static bool one_in(int cases)
{
    return between(1, cases) == 1;
}

static void mark(map_t *map, uintptr_t start, size_t length)
{
    for (uintptr_t address = start; address < start + length; address++) {
        ZS_REQUIRE(address % FAR < HALF && address / FAR < 2, "a buffer left the map");
        size_t bit = address % FAR + address / FAR * HALF;
        map->bits[bit / 64] |= UINT64_C(1) << bit % 64;
    }
}

static void mark_buffer(map_t *map, zs_buffer_t buffer, size_t bytes)
{
    const zs_layout_t *layout = buffer.layout;

    if (!layout) {
        mark(map, buffer.origin, bytes);
        return;
    }
    for (size_t element = 0; element < bytes / layout->size; element++) {
        uintptr_t origin = buffer.origin + element * (size_t)layout->extent;
        for (const zs_run_t *run = layout->runs; run < layout->runs + layout->run_count; run++) {
            for (size_t i = 0; i < run->count; i++) {
                mark(map, origin + (size_t)run->offset + i * (size_t)run->stride, run->length);
            }
        }
    }
}

static bool maps_meet(const map_t *a, const map_t *b)
{
    uint64_t common = 0;

    for (size_t i = 0; i < WORDS; i++) {
        common |= a->bits[i] & b->bits[i];
    }
    return common != 0;
}

static ptrdiff_t random_stride(void)
{
    return one_in(3) ? between(-40, 40) : period * between(-3, 3);
}

/* An element is `size` bytes. */
static zs_buffer_t random_buffer(size_t size)
{
    ptrdiff_t origin = HALF / 2 + between(0, spread);

    if (one_in(4)) {
        return (zs_buffer_t){(uintptr_t)origin, NULL, NULL};
    }
    zs_layout_t *layout = zs_layout_create(random_stride());
    bool bottom = one_in(6), regular = one_in(2);
    ptrdiff_t stride = random_stride(), length = between(1, 2);

    for (ptrdiff_t i = 0; layout->size < size; i++) {
        ptrdiff_t offset = regular ? i * stride : between(-900, 900);
        if (bottom) {
            offset += origin + (one_in(2) ? (ptrdiff_t)FAR : 0);
        }
        ZS_REQUIRE(zs_layout_append(layout, offset, zs_min((size_t)length, size - layout->size)),
                   "no memory");
    }
    return (zs_buffer_t){bottom ? 0 : (uintptr_t)origin, layout, NULL};
}

static void random_shards(zs_test_call_t *call, size_t size, ptrdiff_t extent)
{
    zs_task_t *task = &call->task;
    bool ragged = one_in(2);
    ptrdiff_t count = between(0, 4), next = 0;

    task->bytes = call->starts[0] = 0;
    task->spacing = ragged ? 0 : count * extent;
    for (int rank = 0; rank < task->ranks; rank++) {
        count = ragged ? between(0, 4) : count;
        call->displacements[rank] = one_in(2) ? next : between(-12, 12) * extent;
        next = call->displacements[rank] + count * extent;
        task->shards.largest = zs_max(task->shards.largest, (size_t)count * size);
        task->bytes += (size_t)count * size;
        call->starts[rank + 1] = task->bytes;
    }
    if (ragged) {
        task->shards.starts =
            task->bytes == task->ranks * task->shards.largest ? NULL : call->starts;
        task->displacements = task->collective == ZS_ALLGATHER ? call->displacements : NULL;
    }
}

static void random_entry(entry_t *entry)
{
    zs_task_t *task = &entry->call.task;
    size_t size = (size_t)(one_in(4) ? between(30, 70) : between(1, 6));

    memset(entry, 0, sizeof *entry);
    task->collective = (zs_collective_t)between(0, ZS_BCAST);
    task->ranks = (int)between(1, ZS_TEST_RANKS);
    task->rank = (int)between(0, task->ranks - 1);
    task->root = (int)between(0, task->ranks - 1);
    task->input = random_buffer(size);
    task->output = random_buffer(size);
    ptrdiff_t plain_extent = one_in(2) ? (ptrdiff_t)size : random_stride();
    random_shards(&entry->call, size,
                  task->output.layout ? task->output.layout->extent : plain_extent);

    size_t own = zs_shard_bytes(&task->shards, task->rank);
    bool gathers = task->collective == ZS_ALLGATHER, broadcasts = task->collective == ZS_BCAST;
    if (!broadcasts || task->rank == task->root) {
        mark_buffer(&entry->reads, task->input, gathers ? own : task->bytes);
    }
    for (int rank = 0; gathers && rank < task->ranks; rank++) {
        mark_buffer(&entry->writes, zs_task_gathered(task, rank),
                    zs_shard_bytes(&task->shards, rank));
    }
    if (!gathers && (!broadcasts || task->rank != task->root)) {
        mark_buffer(&entry->writes, task->output,
                    task->collective == ZS_REDUCE_SCATTER ? own : task->bytes);
    }
}

static void expect(bool holds, const char *otherwise)
{
    if (!holds) {
        /* Check needs memory to report. */
        zs_test_probe.refuse_memory = false;
        ck_abort_msg("%s", otherwise);
    }
}

static void check_entry(zs_claims_t *claims, const entry_t *entries, const entry_t *entry)
{
    const zs_claim_t *claim = &entry->call.claim;
    const zs_claim_t *latest[2] = {NULL, NULL};

    for (const entry_t *other = entries; other < entries + CALLS; other++) {
        if (!other->live || other == entry) {
            continue;
        }
        const zs_claim_t *rival = &other->call.claim;
        bool feeds = maps_meet(&other->writes, &entry->reads);
        bool counts[2] = {feeds || maps_meet(&other->writes, &entry->writes) ||
                              maps_meet(&other->reads, &entry->writes),
                          feeds};
        expect(zs_claims_conflict(claim, rival) == counts[0], "wrong answer for a pair");
        for (int i = 0; i < 2; i++) {
            if (counts[i] && rival->position < claim->position &&
                (!latest[i] || rival->position > latest[i]->position)) {
                latest[i] = rival;
            }
        }
    }
    expect(zs_claims_latest_conflict(claims, claim, false) == latest[0], "wrong conflict");
    expect(zs_claims_latest_conflict(claims, claim, true) == latest[1], "wrong writer");
}

static void play_round(bool short_of_memory)
{
    static entry_t entries[CALLS];
    uint64_t scale = 1;
    zs_claims_t claims;

    zs_claims_init(&claims);
    spread = (ptrdiff_t)1 << between(5, 12);
    period = between(2, 60);
    for (int step = 0; step < 150; step++) {
        ptrdiff_t index = between(0, CALLS - 1);
        entry_t *entry = &entries[index];
        bool fresh = !entry->live;

        if (fresh) {
            random_entry(entry);
        }
        zs_test_probe.refuse_memory = short_of_memory && !one_in(4);
        if (fresh) {
            zs_test_claim(&claims, &entry->call,
                          (uint64_t)(between(0, 99) * CALLS + index) * scale);
            entry->live = true;
        } else if (one_in(2)) {
            zs_test_unclaim(&claims, &entry->call);
            entry->live = false;
        } else if (one_in(4)) {
            zs_claims_drop_reads(&claims, &entry->call.claim);
            memset(&entry->reads, 0, sizeof entry->reads);
        } else if (one_in(8)) {
            scale *= 2;
            for (int i = 0; i < CALLS; i++) {
                entries[i].call.claim.position *= 2;
            }
            zs_claims_renumbered(&claims);
        }
        if (entry->live) {
            check_entry(&claims, entries, entry);
        }
        zs_test_probe.refuse_memory = false;
    }
    for (entry_t *entry = entries; entry < entries + CALLS; entry++) {
        if (entry->live) {
            zs_test_unclaim(&claims, &entry->call);
            entry->live = false;
        }
    }
    ZS_REQUIRE(!claims.reads && !claims.writes, "the table is not empty");
}

START_TEST(conflicts_are_exact_to_the_byte)
{
    seed = 1;
    for (int round = 0; round < 150; round++) {
        play_round(false);
    }
}
END_TEST

START_TEST(conflicts_are_as_exact_without_memory)
{
    seed = 2;
    for (int round = 0; round < 50; round++) {
        play_round(true);
    }
}
END_TEST

static zs_range_t random_range(void)
{
    uintptr_t first = (uintptr_t)between(20000, 21000);
    size_t length = (size_t)between(1, 4);
    ptrdiff_t stride = between(-300, 300);

    return zs_range_of(first, length, stride, (size_t)between(1, 40));
}

START_TEST(ranges_meet_only_where_pieces_do)
{
    seed = 3;
    for (int round = 0; round < 100000; round++) {
        zs_range_t a = random_range(), b = random_range();
        bool met = false;

        for (size_t i = 0; i < a.count; i++) {
            for (size_t j = 0; j < b.count; j++) {
                uintptr_t x = a.start + i * a.stride, y = b.start + j * b.stride;
                met |= x < y + b.length && y < x + a.length;
            }
        }
        ZS_REQUIRE(zs_ranges_meet(&a, &b) == met, "round %d", round);
    }
}
END_TEST

TCase *zs_test_claims_exact(void)
{
    TCase *tests = tcase_create("exact");

    tcase_add_test(tests, ranges_meet_only_where_pieces_do);
    tcase_add_test(tests, conflicts_are_exact_to_the_byte);
    tcase_add_test(tests, conflicts_are_as_exact_without_memory);
    return tests;
}
