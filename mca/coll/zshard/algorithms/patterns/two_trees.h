/*
 * algorithms/ moves a collective's data. This is the arithmetic of two binary trees below one root,
 * in which the leaves of each are the inner hosts of the other, after Sanders, Speck and Träff.
 * Neighbours are a power of two apart, or one more, so all roots together need few endpoints.
 */
#ifndef ZS_ALGORITHMS_PATTERNS_TWO_TREES_H
#define ZS_ALGORITHMS_PATTERNS_TWO_TREES_H

#include <stdbool.h>

#include "algorithms/patterns/network.h"
#include "algorithms/patterns/shards.h"

/* The root sends a piece each tick. A hop is allowed a lag of ticks. */
enum { ZS_TREES = 2, ZS_TREE_LAG = 4 };

typedef struct {
    int depth;  /* hops from the root */
    int parent; /* unless that is 0 */
    int child_count, children[2];
} zs_tree_place_t;

zs_tree_place_t zs_tree_place(int hosts, int root, int tree, int host);
/* The most hops of any piece. */
int zs_tree_height(int hosts);
/*
 * A host takes pieces in the order in which they are due, so one tree's do not hold up the other's.
 * Piece i goes down tree i % ZS_TREES. False for a tick that has none.
 */
bool zs_tree_piece_at(const int depths[ZS_TREES], size_t tick, size_t *piece);
/* The best size, if pipes have room for it. */
size_t zs_tree_piece_bytes(const zs_network_t *network, int hosts, size_t bytes);

#endif
