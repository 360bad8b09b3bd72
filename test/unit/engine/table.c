/* The engine's hash table. */
#include "engine/base/table.h"
#include "test/support/unit.h"

enum { KEYS = 500, ENTRIES = 3 * KEYS };

static zs_table_t table;
static zs_entry_t entries[ENTRIES];

/* Like addresses, and like the ids of persistent requests. */
static uint64_t key_of(int entry)
{
    return (uint64_t)(entry % KEYS) << (entry % 2 ? 12 : 32);
}

static void fill(int count)
{
    zs_table_init(&table);
    for (int i = 0; i < count; i++) {
        zs_table_add(&table, &entries[i], key_of(i));
    }
}

static void tear_down(void)
{
    zs_table_destroy(&table);
}

START_TEST(equal_keys_come_newest_first_however_the_table_has_grown)
{
    fill(ENTRIES);
    for (int key = 0; key < KEYS; key++) {
        const zs_entry_t *found = NULL;
        for (int i = ENTRIES - KEYS + key; i >= 0; i -= KEYS) {
            found = zs_table_find(&table, key_of(key), found);
            ZS_REQUIRE(found == &entries[i], "entry %d is out of order", i);
        }
        ZS_REQUIRE(!zs_table_find(&table, key_of(key), found), "key %d has too many", key);
    }
    ck_assert_uint_ge((size_t)2 << table.bits, ENTRIES);
}
END_TEST

START_TEST(removing_an_entry_leaves_the_others)
{
    fill(KEYS);
    for (int i = 0; i < KEYS; i += 2) {
        zs_table_remove(&table, &entries[i]);
    }
    ck_assert_uint_eq(table.count, KEYS / 2);
    for (int i = 0; i < KEYS; i++) {
        ZS_REQUIRE(zs_table_find(&table, key_of(i), NULL) == (i % 2 ? &entries[i] : NULL),
                   "entry %d is wrong", i);
    }
}
END_TEST

START_TEST(draining_hands_over_every_entry)
{
    zs_list_t all;
    int count = 0;

    fill(ENTRIES);
    zs_list_init(&all);
    zs_table_drain(&table, &all);
    while (zs_list_pop(&all)) {
        count++;
    }
    ck_assert_int_eq(count, ENTRIES);
    ck_assert_uint_eq(table.count, 0);
    ck_assert_ptr_null(zs_table_find(&table, key_of(1), NULL));
}
END_TEST

START_TEST(a_small_table_allocates_nothing)
{
    fill(1 << ZS_TABLE_FIRST_BITS);
    ck_assert_ptr_eq(table.chains, table.first_chains);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("table");
    TCase *tests = tcase_create("table");

    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_test(tests, equal_keys_come_newest_first_however_the_table_has_grown);
    tcase_add_test(tests, removing_an_entry_leaves_the_others);
    tcase_add_test(tests, draining_hands_over_every_entry);
    tcase_add_test(tests, a_small_table_allocates_nothing);
    suite_add_tcase(suite, tests);
    return suite;
}
