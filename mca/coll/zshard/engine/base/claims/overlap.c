#include "engine/base/claims/overlap.h"

#include <stdlib.h>

/* A piece's way through a heap costs about as much as comparing this many pairs of ranges. */
enum { PAIRS_PER_PIECE = 4 };

/* The strided ranges of a footprint that reach into the other's hull: no others can meet it. */
typedef struct {
    zs_footprint_t footprint;
    zs_range_t window;
    size_t count;
    double pieces;
    double walked; /* all its strided ranges, in the window or not */
    zs_range_t *heap;
} part_t;

static bool next_in_window(const part_t *part, zs_walk_t *walk, zs_range_t *range)
{
    while (zs_walk_next(walk, range)) {
        if (zs_ranges_meet(range, &part->window)) {
            return true;
        }
    }
    return false;
}

static void measure(part_t *part)
{
    zs_walk_t walk;
    zs_range_t range;

    for (zs_walk_start(&walk, part->footprint); zs_walk_next(&walk, &range);) {
        part->walked++;
        if (zs_ranges_meet(&range, &part->window)) {
            part->count++;
            part->pieces += (double)range.count;
        }
    }
}

static bool meet_in_pairs(const part_t *outer, const part_t *inner)
{
    zs_walk_t outer_walk, inner_walk;
    zs_range_t a, b;

    for (zs_walk_start(&outer_walk, outer->footprint); next_in_window(outer, &outer_walk, &a);) {
        for (zs_walk_start(&inner_walk, inner->footprint); zs_walk_next(&inner_walk, &b);) {
            if (zs_ranges_meet(&a, &b)) {
                return true;
            }
        }
    }
    return false;
}

static void sift_down(part_t *part, size_t at)
{
    zs_range_t *heap = part->heap;
    zs_range_t range = heap[at];

    for (size_t child = 2 * at + 1; child < part->count; child = 2 * at + 1) {
        if (child + 1 < part->count && heap[child + 1].start < heap[child].start) {
            child++;
        }
        if (range.start <= heap[child].start) {
            break;
        }
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = range;
}

static void build_heap(part_t *part, zs_range_t *room)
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

/* Merges the pieces by address, so memory goes by the number of ranges and not of pieces. */
static bool meet_in_sweep(part_t *a, part_t *b)
{
    while (a->count > 0 && b->count > 0) {
        part_t *behind = a->heap->start <= b->heap->start ? a : b;
        uintptr_t ahead = zs_max(a->heap->start, b->heap->start);

        if (behind->heap->start + behind->heap->length > ahead) {
            return true;
        }
        if (!zs_range_skip_to(behind->heap, ahead)) {
            behind->heap[0] = behind->heap[--behind->count];
        }
        sift_down(behind, 0);
    }
    return false;
}

/* Settles the commonest conflict, one buffer used twice, without a walk. */
static bool first_ranges_meet(zs_footprint_t a, zs_footprint_t b)
{
    zs_walk_t a_walk, b_walk;
    zs_range_t a_range, b_range;

    zs_walk_start(&a_walk, a);
    zs_walk_start(&b_walk, b);
    return zs_walk_next(&a_walk, &a_range) && zs_walk_next(&b_walk, &b_range) &&
           zs_ranges_meet(&a_range, &b_range);
}

bool zs_footprints_meet(zs_footprint_t a, zs_footprint_t b)
{
    part_t one = {.footprint = a, .window = zs_footprint_hull(b)};
    part_t other = {.footprint = b, .window = zs_footprint_hull(a)};

    if (!zs_ranges_meet(&one.window, &other.window)) {
        return false;
    }
    if (first_ranges_meet(a, b)) {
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
    zs_range_t *room = sweep < pairs && sweep < pairs_swapped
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
