/* The plan's whole table, and the table of collectives that it reads. */
#include "algorithms/plan.h"
#include "test/support/unit.h"

enum { KIB = 1 << 10, EAGER = 128 * KIB, CHUNK = 64 * KIB, RANKS = 4, MOST_HOSTS = 128 };

typedef struct {
    zs_collective_t collective;
    size_t bytes;
    const zs_algorithm_t *algorithm;
    zs_protocol_t protocol;
    int hosts; /* 0 is one */
    zs_offers_t offers;
    size_t element_bytes;
} row_t;

#define ROW(c, n, a, p, ...)                                                                       \
    {                                                                                              \
        ZS_##c, (size_t)(n), &zs_##a, ZS_##p, __VA_ARGS__                                          \
    }

static const row_t rows[] = {
    ROW(BARRIER, 0, barrier, IN_SLOT, .hosts = 0),
    ROW(ALLGATHER, RANKS * 4 * KIB, allgather, IN_SLOT, .hosts = 0),
    ROW(ALLGATHER, RANKS *(4 * KIB + 1), allgather, EAGER, .hosts = 0),
    ROW(ALLGATHER, RANKS *(EAGER + 1), allgather, BY_PIPE, .hosts = 0),
    ROW(REDUCE_SCATTER, 4 * KIB, reduce_scatter, IN_SLOT, .hosts = 0),
    ROW(REDUCE_SCATTER, EAGER, reduce_scatter, EAGER, .hosts = 0),
    ROW(ALLREDUCE, 4 * KIB, allreduce_whole, IN_SLOT, .hosts = 0),
    ROW(ALLREDUCE, 8 * KIB, allreduce_whole, EAGER, .hosts = 0),
    ROW(ALLREDUCE, 8 * KIB + 4, allreduce_sharded, EAGER, .hosts = 0),
    ROW(ALLREDUCE, EAGER + 4, allreduce_sharded, BY_PIPE, .hosts = 0),
    ROW(BCAST, 2 * EAGER, bcast, EAGER, .hosts = 0),
    ROW(BCAST, 2 * EAGER + 1, bcast, BY_PIPE, .hosts = 0),

    ROW(ALLREDUCE, 2 * EAGER, swap, BY_PIPE,
        .offers = {.chunk_bytes = CHUNK, .all_can_swap = true}),
    ROW(ALLREDUCE, 2 * EAGER, allreduce_sharded, BY_PIPE, .offers.chunk_bytes = CHUNK,
        .element_bytes = CHUNK / RANKS),
    ROW(ALLREDUCE, 2 * EAGER, large_elements, BY_PIPE, .offers.chunk_bytes = CHUNK,
        .element_bytes = CHUNK / 2),

    ROW(ALLTOALL, 4 * KIB, exchange, IN_SLOT, .hosts = 0),
    ROW(ALLTOALL, EAGER, exchange, EAGER, .hosts = 0),
    ROW(ALLTOALL, EAGER + 4, exchange, BY_PIPE, .hosts = 0),
    ROW(GATHER, RANKS * 4 * KIB, exchange, IN_SLOT, .hosts = 0),
    ROW(SCATTER, 64 * KIB + 4, exchange, BY_PIPE, .hosts = 0),
    ROW(REDUCE, 8 * KIB, allreduce_whole, EAGER, .hosts = 0),
    ROW(REDUCE, EAGER, allreduce_sharded, BY_PIPE, .hosts = 0),
    ROW(SCAN, EAGER, allreduce_whole, BY_PIPE, .hosts = 0),
    ROW(ALLTOALL, 64 * KIB, pairwise, EAGER, .hosts = 16),
    ROW(ALLTOALL, 512 * KIB, pairwise, BY_PIPE, .hosts = 16),
    ROW(GATHER, 512 * KIB, pairwise, EAGER, .hosts = 16),
    ROW(SCATTER, KIB, pairwise, IN_SLOT, .hosts = 128),
    ROW(REDUCE, 4096 * KIB, ring, BY_PIPE, .hosts = 16),
    ROW(REDUCE, 1024 * KIB, radix_pipeline, BY_PIPE, .hosts = 128),
    ROW(EXSCAN, 32 * KIB, carried_whole, EAGER, .hosts = 16),
    ROW(EXSCAN, 64 * KIB, ring, BY_PIPE, .hosts = 16),
    ROW(BARRIER, 0, carried_whole, IN_SLOT, .hosts = 4),
    ROW(ALLREDUCE, 32 * KIB, carried_whole, EAGER, .hosts = 16),
    ROW(ALLREDUCE, 64 * KIB, carried_sharded, EAGER, .hosts = 16),
    ROW(ALLREDUCE, 512 * KIB, carried_whole, EAGER, .hosts = 2),
    ROW(ALLREDUCE, 512 * KIB + 4, ring, BY_PIPE, .hosts = 2),
    ROW(ALLREDUCE, 512 * KIB + 4, radix_pipeline, BY_PIPE, .hosts = 16),
    ROW(ALLREDUCE, 8192 * KIB, ring, BY_PIPE, .hosts = 16),
    ROW(ALLREDUCE, 8192 * KIB, radix_pipeline, BY_PIPE, .hosts = 128),
    ROW(REDUCE_SCATTER, KIB, carried_sharded, IN_SLOT, .hosts = 16),
    ROW(ALLGATHER, 512 * KIB, carried_whole, EAGER, .hosts = 16),
    ROW(ALLGATHER, 1024 * KIB, radix_pipeline, BY_PIPE, .hosts = 16),
    ROW(ALLGATHER, 1024 * KIB, ring, BY_PIPE, .hosts = 16, .offers.has_repeats = true),
    ROW(BCAST, 64 * KIB, carried_whole, EAGER, .hosts = 16),
    ROW(BCAST, 512 * KIB, carried_sharded, EAGER, .hosts = 16),
    /* A receiver goes by its root's size, once it knows that. */
    ROW(BCAST, 8, trees, BY_PIPE, .hosts = 4, .offers.bytes = (size_t)1024 * KIB),
};

static zs_task_t task_of(zs_collective_t collective, size_t bytes, int ranks)
{
    return (zs_task_t){.collective = collective,
                       .ranks = ranks,
                       .bytes = bytes,
                       .shards.largest = bytes / (size_t)ranks,
                       .sent.largest = bytes / (size_t)ranks,
                       .received.largest = bytes / (size_t)ranks};
}

static zs_plan_t plan_of(row_t row)
{
    int ranks = row.hosts ? row.hosts : RANKS;
    uint64_t groups[MOST_HOSTS];

    for (int rank = 0; rank < ranks; rank++) {
        groups[rank] = (uint64_t)rank;
    }
    zs_terms_t terms = {row.hosts ? zs_hosts_create(groups, ranks, 0, ZS_DEFAULT_NETWORK) : NULL,
                        EAGER, zs_whole_limit(RANKS, (size_t)16 * KIB), (size_t)2 * EAGER};
    zs_task_t task = task_of(row.collective, row.bytes, ranks);

    task.reduction.element_bytes = row.element_bytes;
    row.offers.bytes = zs_max(row.offers.bytes, row.bytes);
    zs_plan_t plan = zs_plan(&task, &terms, row.offers);
    zs_hosts_destroy(terms.hosts);
    return plan;
}

START_TEST(each_row_gets_its_algorithm_and_protocol)
{
    zs_plan_t plan = plan_of(rows[_i]);

    ck_assert_ptr_eq(plan.algorithm, rows[_i].algorithm);
    ck_assert_int_eq(plan.protocol, rows[_i].protocol);
}
END_TEST

START_TEST(every_algorithm_has_a_row)
{
#define ADDRESS(name, condition) &zs_##name,
    const zs_algorithm_t *all[] = {ZS_ALGORITHMS(ADDRESS)};

    for (size_t i = 0; i < sizeof all / sizeof(void *); i++) {
        bool has_row = false;
        for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
            has_row |= rows[row].algorithm == all[i];
        }
        ck_assert_msg(has_row, "algorithm %zu of the plan has no row here", i);
    }
}
END_TEST

START_TEST(a_round_is_a_chunk_unless_shorter_ones_overlap)
{
    row_t row = {.collective = ZS_ALLGATHER, .bytes = 1 << 24, .offers.chunk_bytes = 1 << 20};

    ck_assert_uint_eq(plan_of(row).least_round, 1 << 20);
    row.collective = ZS_BCAST;
    ck_assert_uint_eq(plan_of(row).least_round, 32 << 10);
    row.offers.is_direct = true;
    ck_assert_uint_eq(plan_of(row).least_round, 1 << 20);
    row.offers = (zs_offers_t){.chunk_bytes = 1 << 20, .is_staged = true};
    ck_assert_uint_eq(plan_of(row).least_round, 256 << 10);
}
END_TEST

/* Input and output, at the root and elsewhere. The plan aborts for a collective that it lacks. */
START_TEST(the_table_gives_each_collectives_sizes)
{
    static const size_t sizes[ZS_COLLECTIVE_COUNT][4] = {
        [ZS_ALLGATHER] = {10, 40, 10, 40}, [ZS_REDUCE_SCATTER] = {40, 10, 40, 10},
        [ZS_ALLREDUCE] = {40, 40, 40, 40}, [ZS_BCAST] = {40, 0, 0, 40},
        [ZS_ALLTOALL] = {40, 40, 40, 40},  [ZS_GATHER] = {10, 40, 10, 0},
        [ZS_SCATTER] = {40, 10, 0, 10},    [ZS_REDUCE] = {40, 40, 40, 0},
        [ZS_SCAN] = {40, 40, 40, 40},      [ZS_EXSCAN] = {40, 0, 40, 40}};
    zs_task_t task = task_of(_i, zs_collectives[_i].input == ZS_NOTHING ? 0 : 40, RANKS);

    for (task.rank = 0; task.rank < 2; task.rank++) {
        task.sent.largest = task.rank > 0 && _i == ZS_SCATTER ? 0 : 10;
        task.received.largest = task.rank > 0 && _i == ZS_GATHER ? 0 : 10;
        ck_assert_uint_eq(zs_task_input_bytes(&task, task.rank), sizes[_i][2 * (size_t)task.rank]);
        ck_assert_uint_eq(zs_task_output_bytes(&task), sizes[_i][2 * task.rank + 1]);
    }
    ck_assert_ptr_nonnull(plan_of((row_t){.collective = _i, .bytes = task.bytes}).algorithm);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("plan");
    TCase *tests = tcase_create("plan");

    tcase_add_loop_test(tests, each_row_gets_its_algorithm_and_protocol, 0,
                        sizeof rows / sizeof *rows);
    tcase_add_test(tests, every_algorithm_has_a_row);
    tcase_add_test(tests, a_round_is_a_chunk_unless_shorter_ones_overlap);
    tcase_add_loop_test(tests, the_table_gives_each_collectives_sizes, 0, ZS_COLLECTIVE_COUNT);
    suite_add_tcase(suite, tests);
    return suite;
}
