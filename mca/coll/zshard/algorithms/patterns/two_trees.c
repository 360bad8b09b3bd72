#include "algorithms/patterns/two_trees.h"

_Static_assert(ZS_TREE_LAG % ZS_TREES == 0, "or two pieces fall on one tick");

enum { LEAST_PIECE = 16 << 10 };

/*
 * A tree has the nodes from 1 to hosts - 1 in their order, so the odd ones are its leaves. Node 0
 * is the root. The second tree is the first, with each node on the next host but the root's.
 */
static int host_of(int hosts, int root, int tree, int node)
{
    return (root + (node == 0 ? 0 : (node - 1 + tree) % (hosts - 1) + 1)) % hosts;
}

/* The node so far on, or the nearest to it that exists. 0 if there is none. */
static int later_child(int hosts, int node, int distance)
{
    while (node + distance >= hosts) {
        distance /= 2;
    }
    return distance > 0 ? node + distance : 0;
}

/* Of a node other than the root. 0 is none. */
static int child_of(int hosts, int node, bool is_later)
{
    int distance = (node & -node) / 2;

    return is_later ? later_child(hosts, node, distance) : distance > 0 ? node - distance : 0;
}

int zs_tree_height(int hosts)
{
    int height = 0;

    while ((hosts - 1) >> height > 0) {
        height++;
    }
    return height;
}

zs_tree_place_t zs_tree_place(int hosts, int root, int tree, int host)
{
    int node = 1 << (zs_tree_height(hosts) - 1);

    if (host == root) {
        return (zs_tree_place_t){.child_count = 1, .children = {host_of(hosts, root, tree, node)}};
    }
    int own = ((host + hosts - root) % hosts - 1 + hosts - 1 - tree) % (hosts - 1) + 1;
    zs_tree_place_t place = {.depth = 1, .parent = root};
    for (; node != own; node = child_of(hosts, node, own > node)) {
        place.parent = host_of(hosts, root, tree, node);
        place.depth++;
    }
    for (int is_later = 0; is_later < 2; is_later++) {
        int child = child_of(hosts, own, is_later);
        if (child > 0) {
            place.children[place.child_count++] = host_of(hosts, root, tree, child);
        }
    }
    return place;
}

bool zs_tree_piece_at(const int depths[ZS_TREES], size_t tick, size_t *piece)
{
    size_t delay = (size_t)depths[tick % ZS_TREES] * ZS_TREE_LAG;

    *piece = tick - delay;
    return tick >= delay;
}

/*
 * Each piece costs an overhead, and each hop but the first two pieces' time: the sum is least where
 * they are equal. A piece must also be so long that a latency and two sends fit well within the
 * lag. Between two hosts only the hosts' own work on the first and last piece counts, as one such
 * hop.
 */
size_t zs_tree_piece_bytes(const zs_network_t *network, int hosts, size_t bytes)
{
    double hops = hosts > 2 ? zs_tree_height(hosts) - 1 : 1;
    double square = (double)bytes * network->overhead * network->bandwidth / (2 * hops);
    double least = network->latency * network->bandwidth / (ZS_TREE_LAG - 2.5);
    size_t piece = LEAST_PIECE;

    while (piece < bytes && ((double)piece < least || (double)piece * (double)piece < square)) {
        piece += piece / 8;
    }
    return piece;
}
