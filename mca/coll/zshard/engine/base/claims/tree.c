#include "engine/base/claims/tree.h"

#include "algorithms/patterns/shards.h"

static int height_of(const zs_node_t *node)
{
    return node ? node->height : 0;
}

static void include(zs_node_t *node, const zs_node_t *child)
{
    if (!child) {
        return;
    }
    if (child->height >= node->height) {
        node->height = child->height + 1;
    }
    node->end = zs_max(node->end, child->end);
    node->earliest = zs_min(node->earliest, child->earliest);
    node->latest = zs_max(node->latest, child->latest);
    node->stride = node->stride == child->stride ? node->stride : 0;
    node->phase_low = zs_min(node->phase_low, child->phase_low);
    node->phase_high = zs_max(node->phase_high, child->phase_high);
}

static void sum_up(zs_node_t *node)
{
    const zs_range_t *range = &node->range;

    node->height = 1;
    node->end = zs_range_end(range);
    node->earliest = node->latest = node->position;
    node->stride = range->stride;
    node->phase_low = range->stride > 0 ? range->start % range->stride : 0;
    node->phase_high = node->phase_low + range->length;
    include(node, node->child[0]);
    include(node, node->child[1]);
}

/* Puts the child on `side` in its parent's place. */
static void raise_child(zs_node_t **link, bool side)
{
    zs_node_t *parent = *link;
    zs_node_t *child = parent->child[side];

    parent->child[side] = child->child[!side];
    child->child[!side] = parent;
    sum_up(parent);
    sum_up(child);
    *link = child;
}

static void balance(zs_node_t **link)
{
    zs_node_t *node = *link;
    bool side = height_of(node->child[1]) > height_of(node->child[0]);
    zs_node_t *tall = node->child[side];

    if (!tall || tall->height <= height_of(node->child[!side]) + 1) {
        sum_up(node);
        return;
    }
    if (tall->child[!side] && tall->child[!side]->height > height_of(tall->child[side])) {
        raise_child(&node->child[side], !side);
    }
    raise_child(link, side);
}

static bool follows(const zs_node_t *a, const zs_node_t *b)
{
    if (a->range.start != b->range.start) {
        return a->range.start > b->range.start;
    }
    /* Two strided ranges of one claim may start together. */
    return a->position != b->position ? a->position > b->position : (uintptr_t)a > (uintptr_t)b;
}

void zs_tree_insert(zs_node_t **root, zs_node_t *node)
{
    if (*root) {
        zs_tree_insert(&(*root)->child[follows(node, *root)], node);
        balance(root);
    } else {
        node->child[0] = node->child[1] = NULL;
        sum_up(node);
        *root = node;
    }
}

static zs_node_t *take_first(zs_node_t **link)
{
    zs_node_t *node = *link;

    if (!node->child[0]) {
        *link = node->child[1];
        return node;
    }
    zs_node_t *first = take_first(&node->child[0]);
    balance(link);
    return first;
}

void zs_tree_remove(zs_node_t **root, zs_node_t *node)
{
    if (*root != node) {
        zs_tree_remove(&(*root)->child[follows(node, *root)], node);
        balance(root);
    } else if (node->child[1]) {
        zs_node_t *next = take_first(&node->child[1]);
        next->child[0] = node->child[0];
        next->child[1] = node->child[1];
        *root = next;
        balance(root);
    } else {
        *root = node->child[0];
    }
}

/* Whether all of `range` lies in the gaps that the subtree's strided ranges have in common. */
static bool out_of_phase(const zs_node_t *node, const zs_range_t *range)
{
    size_t stride = node->stride;

    if (stride == 0 || (range->count > 1 && range->stride % stride != 0)) {
        return false;
    }
    size_t phase = (range->start % stride + stride - node->phase_low) % stride;
    return phase >= node->phase_high - node->phase_low && phase + range->length <= stride;
}

void zs_tree_search(const zs_node_t *root, const zs_range_t *range, zs_search_t *search)
{
    if (!root) {
        return;
    }
    search->visits++;
    if (search->from >= search->below || root->latest < search->from ||
        root->earliest >= search->below || root->end <= range->start || out_of_phase(root, range)) {
        return;
    }
    const zs_node_t *left = root->child[0];
    const zs_node_t *right = root->range.start < zs_range_end(range) ? root->child[1] : NULL;
    /* The later side first: what it finds rules out most of the other. */
    bool left_first = left && right && left->latest > right->latest;

    zs_tree_search(left_first ? left : right, range, search);
    if (root->position >= search->from && root->position < search->below &&
        zs_ranges_meet(&root->range, range) && search->accept(search, root)) {
        search->found = root;
        search->from = root->position + 1;
    }
    zs_tree_search(left_first ? right : left, range, search);
}

void zs_tree_renumber(zs_node_t *root, uint64_t (*position_of)(const zs_node_t *node))
{
    if (root) {
        zs_tree_renumber(root->child[0], position_of);
        zs_tree_renumber(root->child[1], position_of);
        root->position = position_of(root);
        sum_up(root);
    }
}
