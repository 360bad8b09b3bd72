#include "engine/claims/overlap.h"

#include <stdlib.h>

/* A piece's way through a heap costs about as much as comparing this many pairs of combs. */
enum { PAIRS_PER_PIECE = 4 };

/* The combs of a footprint that reach into the other's hull: no others can meet it. */
typedef struct {
    zs_footprint_t footprint;
    zs_comb_t window;
    size_t count;
    double pieces;
    double walked; /* all its combs, in the window or not */
    zs_comb_t *heap;
} part_t;

static bool next_in_window(const part_t *part, zs_walk_t *walk, zs_comb_t *comb)
{
    while (zs_walk_next(walk, comb)) {
        if (zs_combs_meet(comb, &part->window)) {
            return true;
        }
    }
    return false;
}

static void measure(part_t *part)
{
    zs_walk_t walk;
    zs_comb_t comb;

    for (zs_walk_start(&walk, part->footprint); zs_walk_next(&walk, &comb);) {
        part->walked++;
        if (zs_combs_meet(&comb, &part->window)) {
            part->count++;
            part->pieces += (double)comb.count;
        }
    }
}

static bool meet_in_pairs(const part_t *outer, const part_t *inner)
{
    zs_walk_t outer_walk, inner_walk;
    zs_comb_t a, b;

    for (zs_walk_start(&outer_walk, outer->footprint); next_in_window(outer, &outer_walk, &a);) {
        for (zs_walk_start(&inner_walk, inner->footprint); zs_walk_next(&inner_walk, &b);) {
            if (zs_combs_meet(&a, &b)) {
                return true;
            }
        }
    }
    return false;
}

static void sift_down(part_t *part, size_t at)
{
    zs_comb_t *heap = part->heap;
    zs_comb_t comb = heap[at];

    for (size_t child = 2 * at + 1; child < part->count; child = 2 * at + 1) {
        if (child + 1 < part->count && heap[child + 1].start < heap[child].start) {
            child++;
        }
        if (comb.start <= heap[child].start) {
            break;
        }
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = comb;
}

static void build_heap(part_t *part, zs_comb_t *room)
{
    zs_walk_t walk;

    part->heap = room;
    zs_walk_start(&walk, part->footprint);
    for (size_t i = 0; i < part->count; i++) {
        next_in_window(part, &walk, &room[i]);
    }
    for (size_t i = part->count / 2; i-- > 0;) {
        sift_down(part, i);
    }
}

/* Merges the pieces by address, so memory goes by the number of combs and not of pieces. */
static bool meet_in_sweep(part_t *a, part_t *b)
{
    while (a->count > 0 && b->count > 0) {
        part_t *behind = a->heap->start <= b->heap->start ? a : b;
        uintptr_t ahead = zs_max(a->heap->start, b->heap->start);

        if (behind->heap->start + behind->heap->length > ahead) {
            return true;
        }
        if (!zs_comb_skip_to(behind->heap, ahead)) {
            behind->heap[0] = behind->heap[--behind->count];
        }
        sift_down(behind, 0);
    }
    return false;
}

/* Settles the commonest conflict, one buffer used twice, without a walk. */
static bool first_combs_meet(zs_footprint_t a, zs_footprint_t b)
{
    zs_walk_t a_walk, b_walk;
    zs_comb_t a_comb, b_comb;

    zs_walk_start(&a_walk, a);
    zs_walk_start(&b_walk, b);
    return zs_walk_next(&a_walk, &a_comb) && zs_walk_next(&b_walk, &b_comb) &&
           zs_combs_meet(&a_comb, &b_comb);
}

bool zs_footprints_meet(zs_footprint_t a, zs_footprint_t b)
{
    part_t one = {.footprint = a, .window = zs_footprint_hull(b)};
    part_t other = {.footprint = b, .window = zs_footprint_hull(a)};

    if (!zs_combs_meet(&one.window, &other.window)) {
        return false;
    }
    if (first_combs_meet(a, b)) {
        return true;
    }
    measure(&one);
    measure(&other);
    if (one.count == 0 || other.count == 0) {
        return false;
    }

    double pairs = (double)one.count * other.walked;
    double pairs_swapped = (double)other.count * one.walked;
    double sweep = PAIRS_PER_PIECE * (one.pieces + other.pieces) + one.walked + other.walked;
    zs_comb_t *room = sweep < pairs && sweep < pairs_swapped
                          ? calloc(one.count + other.count, sizeof *room)
                          : NULL;
    if (!room) {
        return pairs <= pairs_swapped ? meet_in_pairs(&one, &other) : meet_in_pairs(&other, &one);
    }
    build_heap(&one, room);
    build_heap(&other, room + one.count);
    bool met = meet_in_sweep(&one, &other);
    free(room);
    return met;
}
