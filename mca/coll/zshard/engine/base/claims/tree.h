/*
 * This is its AVL tree of strided ranges, ordered by start and then by position. Each node sums up
 * its subtree, so that a search can rule it out by address, by position or by phase: the columns of
 * a matrix have overlapping hulls, and differ only modulo the stride.
 */
#ifndef ZS_ENGINE_BASE_CLAIMS_TREE_H
#define ZS_ENGINE_BASE_CLAIMS_TREE_H

#include "engine/base/claims/range.h"

typedef struct zs_node {
    /* The caller sets these before it inserts the node. */
    zs_range_t range;
    uint64_t position;
    void *owner;

    struct zs_node *child[2];
    /* The rest describes the subtree. */
    int height;
    uintptr_t end;
    uint64_t earliest, latest;
    size_t stride;                /* zero unless all its strided ranges have the same */
    size_t phase_low, phase_high; /* bounds on start % stride, and on that plus the length */
} zs_node_t;

typedef struct zs_search {
    /* Has the last word on a node whose strided range meets the one sought. */
    bool (*accept)(const struct zs_search *search, const zs_node_t *node);
    const void *context;
    uint64_t from, below; /* the positions that count; `from` moves past each node found */
    const zs_node_t *found;
    uint64_t visits;
} zs_search_t;

void zs_tree_insert(zs_node_t **root, zs_node_t *node);
void zs_tree_remove(zs_node_t **root, zs_node_t *node);
/* Finds the latest node that meets `range`. If there is none, `found` stays as it was. */
void zs_tree_search(const zs_node_t *root, const zs_range_t *range, zs_search_t *search);
/* The new positions must be in the same order as the old. */
void zs_tree_renumber(zs_node_t *root, uint64_t (*position_of)(const zs_node_t *node));

#endif
