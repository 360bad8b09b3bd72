/* The two trees of a broadcast, for every count of hosts up to just past a power of two. */
#include "algorithms/patterns/two_trees.h"

#include "test/support/unit.h"

enum { MOST_HOSTS = 130, PIECES = 9 };

static bool has_child(zs_tree_place_t place, int host)
{
    return (place.child_count > 0 && place.children[0] == host) ||
           (place.child_count > 1 && place.children[1] == host);
}

static void check_tree(int hosts, int root, int tree)
{
    int edges = 0;

    for (int host = 0; host < hosts; host++) {
        zs_tree_place_t place = zs_tree_place(hosts, root, tree, host);
        zs_tree_place_t above = zs_tree_place(hosts, root, tree, place.parent);
        ZS_REQUIRE(host == root ? place.depth == 0
                                : has_child(above, host) && place.depth == above.depth + 1,
                   "host %d of %d is not its parent's child", host, hosts);
        ZS_REQUIRE(place.depth <= zs_tree_height(hosts) && 1 << place.depth < 2 * hosts,
                   "host %d of %d is too deep", host, hosts);
        edges += place.child_count;
    }
    ZS_REQUIRE(edges == hosts - 1, "%d edges among %d hosts", edges, hosts);
}

START_TEST(each_tree_reaches_every_host_once_in_logarithmic_hops)
{
    for (int hosts = 2; hosts <= MOST_HOSTS; hosts++) {
        for (int root = 0; root < hosts; root += 1 + hosts / 8) {
            check_tree(hosts, root, 0);
            check_tree(hosts, root, 1);
        }
    }
}
END_TEST

START_TEST(no_host_sends_more_than_a_tensor_and_all_roots_need_few_endpoints)
{
    for (int hosts = 2; hosts <= MOST_HOSTS; hosts++) {
        bool is_peer[MOST_HOSTS] = {0};
        int peers = 0;
        for (int root = 0; root < hosts; root++) {
            const zs_tree_place_t places[] = {zs_tree_place(hosts, root, 0, 1),
                                              zs_tree_place(hosts, root, 1, 1)};
            ZS_REQUIRE(places[0].child_count + places[1].child_count <= ZS_TREES,
                       "a host of %d is an inner one in both trees", hosts);
            for (int i = 0; i < hosts * ZS_TREES; i++) {
                zs_tree_place_t place = places[i % ZS_TREES];
                int host = i / ZS_TREES;
                bool talks = has_child(place, host) || (place.depth > 0 && place.parent == host);
                peers += talks && !is_peer[host];
                is_peer[host] |= talks;
            }
        }
        ZS_REQUIRE(peers <= 2 * zs_tree_height(hosts) + 6, "%d peers among %d", peers, hosts);
    }
}
END_TEST

START_TEST(every_piece_has_one_tick_a_lag_after_its_parents)
{
    const int depths[ZS_TREES] = {_i % 5, _i / 5};
    int seen[PIECES] = {0};
    size_t piece;

    for (size_t tick = 0; tick < PIECES + 5 * ZS_TREE_LAG; tick++) {
        if (zs_tree_piece_at(depths, tick, &piece) && piece < PIECES) {
            ck_assert_uint_eq(tick, piece + (size_t)depths[piece % ZS_TREES] * ZS_TREE_LAG);
            seen[piece]++;
        }
    }
    for (piece = 0; piece < PIECES; piece++) {
        ck_assert_int_eq(seen[piece], 1);
    }
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("trees");
    TCase *tests = tcase_create("trees");

    tcase_add_test(tests, each_tree_reaches_every_host_once_in_logarithmic_hops);
    tcase_add_test(tests, no_host_sends_more_than_a_tensor_and_all_roots_need_few_endpoints);
    tcase_add_loop_test(tests, every_piece_has_one_tick_a_lag_after_its_parents, 0, 25);
    suite_add_tcase(suite, tests);
    return suite;
}
