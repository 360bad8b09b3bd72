/* First fit with coalescing, over segments that are mapped on demand. */
#include "engine/state/arena.h"

#include <stdio.h>
#include <stdlib.h>

#define SEGMENT_UNIT ((size_t)64 << 10)
#define LARGEST_SEGMENT ((size_t)UINT32_MAX / 2 * ZS_LINE_PAIR) /* so that a zs_ref_t reaches */

/* Retired blocks looked at in passing. All of them are before the arena grows. */
enum { QUICK_LOOK = 4 };

/*
 * An arena grows to a third of what would be free without it, and shrinks when it has over half. So
 * the program keeps room to grow, and mapped pages that are still untouched can always be had.
 */
enum { FREE_PARTS = 3 };
/* What it keeps unused is lost to a program that leaves MPI, so that must be a small part. */
enum { KEPT_PARTS = 16 };
/* An arena that has so many segments gives up the unused ones as it grows. */
enum { FEW_SEGMENTS = 3 };
static const double LOOK_PERIOD = 0.1;

typedef struct zs_region {
    zs_arena_t *arena;
    zs_mapping_t mapping;
    zs_list_t link, blocks;
    size_t taken;
    double idle_since; /* negative until a trim has seen the region unused */
} region_t;

static bool map_shared(zs_arena_t *arena, size_t bytes, zs_mapping_t *mapping, zs_tl_error_t *error)
{
    if (!arena->uses_base_part && bytes <= arena->base_part.bytes) {
        arena->uses_base_part = true;
        mapping->segment = (zs_tl_segment_t){arena->base_part.id, arena->base_part.base, bytes};
    } else if (!zs_tl_segment_create(arena->tl, bytes, &mapping->segment, error)) {
        return false;
    }
    zs_topology_place(arena->topology, mapping->segment.base, mapping->segment.bytes);
    return true;
}

static bool unmap_shared(zs_arena_t *arena, zs_mapping_t *mapping, bool is_last)
{
    if (mapping->pinned_for) {
        mapping->pinned_for->memory->unpin(mapping->pinned_for, mapping->segment.base);
    }
    if (!is_last) {
        zs_tl_segment_destroy(arena->tl, &mapping->segment);
    }
    arena->uses_base_part &= !zs_tl_is_base_part(mapping->segment.id);
    return true;
}

static size_t free_on_host(zs_arena_t *arena)
{
    return zs_min(zs_topology_free_memory(arena->topology), zs_tl_room(arena->tl));
}

static const zs_source_t shared_memory = {map_shared, unmap_shared, free_on_host, false};

void zs_arena_init(zs_arena_t *arena, zs_tl_t *tl, const zs_topology_t *topology,
                   size_t least_segment, size_t limit)
{
    zs_lock_init(&arena->lock);
    arena->source = &shared_memory;
    arena->tl = tl;
    arena->topology = topology;
    arena->least_segment = least_segment;
    arena->limit = limit;
    arena->base_part = (zs_tl_segment_t){0};
    arena->uses_base_part = false;
    arena->sharers = 0;
    arena->is_short = false;
    atomic_init(&arena->next_look, 0);
    arena->pinned_idle = 0;
    atomic_init(&arena->mapped, 0);
    atomic_init(&arena->allowance, SIZE_MAX);
    zs_list_init(&arena->regions);
    zs_list_init(&arena->free);
    zs_list_init(&arena->retired);
    zs_list_init(&arena->spare);
}

void zs_arena_destroy(zs_arena_t *arena)
{
    ZS_LIST_EACH (link, &arena->regions) {
        region_t *region = ZS_CONTAINER(link, region_t, link);
        ZS_LIST_EACH (member, &region->blocks) {
            free(ZS_CONTAINER(member, zs_block_t, neighbours));
        }
        arena->source->unmap(arena, &region->mapping, true);
        free(region);
    }
    ZS_LIST_EACH (link, &arena->spare) {
        free(ZS_CONTAINER(link, zs_block_t, link));
    }
    zs_lock_destroy(&arena->lock);
}

static zs_block_t *new_descriptor(zs_arena_t *arena)
{
    zs_list_t *spare = zs_list_pop(&arena->spare);

    return spare ? ZS_CONTAINER(spare, zs_block_t, link) : malloc(sizeof(zs_block_t));
}

static void drop_descriptor(zs_arena_t *arena, zs_block_t *block)
{
    zs_list_remove(&block->neighbours);
    zs_list_remove(&block->link);
    zs_list_prepend(&arena->spare, &block->link);
}

static void absorb_if_free(zs_arena_t *arena, zs_block_t *block, zs_list_t *neighbour)
{
    if (neighbour == &block->region->blocks) {
        return;
    }
    zs_block_t *other = ZS_CONTAINER(neighbour, zs_block_t, neighbours);
    if (other->is_free) {
        block->offset = zs_min(block->offset, other->offset);
        block->bytes += other->bytes;
        drop_descriptor(arena, other);
    }
}

/* To the front of the list, as it is the likeliest to be in a cache. */
static void set_free(zs_arena_t *arena, zs_block_t *block)
{
    absorb_if_free(arena, block, block->neighbours.previous);
    absorb_if_free(arena, block, block->neighbours.next);
    block->is_free = true;
    block->region->taken--;
    zs_list_prepend(&arena->free, &block->link);
}

int zs_block_first_reader(const zs_block_t *block)
{
    for (int reader = 0; reader < block->readers; reader++) {
        /* Pairs with zs_block_leave(): that reader's loads, and its stores in a swap, are over
         * before the block is rewritten. */
        if (!atomic_load_explicit(zs_block_flag(block->data, reader), memory_order_acquire)) {
            return reader;
        }
    }
    return -1;
}

void zs_block_rearm(zs_block_t *block)
{
    if (block->readers > 0) {
        zs_block_show_filled(block, SIZE_MAX);
    }
    for (int reader = 0; reader < block->readers; reader++) {
        atomic_store_explicit(zs_block_flag(block->data, reader), false, memory_order_relaxed);
    }
}

/* Unfinished blocks go to the back, so that a stalled one hides no other. */
static void reclaim(zs_arena_t *arena, size_t most)
{
    zs_list_t unfinished;

    zs_list_init(&unfinished);
    for (zs_list_t *link; most > 0 && (link = zs_list_pop(&arena->retired)); most--) {
        zs_block_t *block = ZS_CONTAINER(link, zs_block_t, link);
        if (zs_block_first_reader(block) < 0) {
            /* The next block here will most likely have its flags in the same line. */
            zs_prefetch_to_write(zs_block_flag(block->data, 0));
            set_free(arena, block);
        } else {
            zs_list_append(&unfinished, link);
        }
    }
    zs_list_splice(arena->retired.previous, &unfinished);
}

static void unmap_region(zs_arena_t *arena, region_t *region)
{
    if (!arena->source->unmap(arena, &region->mapping, false)) {
        return;
    }
    drop_descriptor(arena, ZS_CONTAINER(region->blocks.next, zs_block_t, neighbours));
    arena->mapped -= region->mapping.segment.bytes;
    zs_list_remove(&region->link);
    free(region);
}

static bool has_outgrown_a_segment(zs_arena_t *arena)
{
    ZS_LIST_EACH (link, &arena->regions) {
        if (ZS_CONTAINER(link, region_t, link)->taken == 0) {
            return true;
        }
    }
    return false;
}

/* Each look also renews the allowance. */
static size_t free_share(zs_arena_t *arena)
{
    size_t share =
        arena->sharers > 0 ? arena->source->free_bytes(arena) / (size_t)arena->sharers : SIZE_MAX;

    arena->allowance = zs_max(arena->least_segment, share / KEPT_PARTS);
    return share;
}

static size_t room_below(const zs_arena_t *arena, size_t limit)
{
    return limit - zs_min(limit, arena->mapped);
}

static void tell_of_shortage(zs_tl_error_t *error)
{
    (void)snprintf(error->text, sizeof error->text, "too little memory is free");
}

/* Segments grow with the arena, since a host can have only a few thousand. */
static bool map_segment(zs_arena_t *arena, size_t needed, size_t limit, zs_mapping_t *mapping,
                        zs_tl_error_t *error)
{
    size_t room = zs_min(room_below(arena, limit), LARGEST_SEGMENT);
    size_t wanted =
        zs_max(needed, zs_max(arena->least_segment,
                              arena->source->keeps ? arena->mapped / 2 : arena->mapped));

    if (arena->source->keeps && has_outgrown_a_segment(arena)) {
        wanted = zs_max(wanted, zs_min(arena->mapped, needed) * 2);
    }
    if (needed > room && needed <= zs_min(room_below(arena, arena->limit), LARGEST_SEGMENT)) {
        tell_of_shortage(error);
        return false;
    }
    if (needed > room) {
        (void)snprintf(error->text, sizeof error->text, "%zu of at most %zu bytes are in use",
                       (size_t)arena->mapped, arena->limit);
        return false;
    }
    wanted = zs_min(room, zs_round_up(wanted, SEGMENT_UNIT)) / ZS_LINE_PAIR * ZS_LINE_PAIR;
    return arena->source->map(arena, wanted, mapping, error) ||
           (wanted > needed && arena->source->map(arena, needed, mapping, error));
}

/* Returns the new segment's one free block. */
static zs_block_t *grow(zs_arena_t *arena, size_t needed, size_t limit, zs_tl_error_t *error)
{
    region_t *region = calloc(1, sizeof *region);
    zs_block_t *block = new_descriptor(arena);

    if (!region || !block) {
        (void)snprintf(error->text, sizeof error->text, "out of memory");
    }
    if (!region || !block || !map_segment(arena, needed, limit, &region->mapping, error)) {
        free(region);
        free(block);
        return NULL;
    }
    arena->mapped += region->mapping.segment.bytes;
    region->arena = arena;
    region->taken = 0;
    region->idle_since = -1;
    zs_list_init(&region->blocks);
    zs_list_append(&arena->regions, &region->link);
    *block =
        (zs_block_t){.is_free = true, .bytes = region->mapping.segment.bytes, .region = region};
    zs_list_append(&region->blocks, &block->neighbours);
    zs_list_prepend(&arena->free, &block->link);
    return block;
}

static zs_block_t *first_fit(zs_arena_t *arena, size_t bytes)
{
    ZS_LIST_EACH (link, &arena->free) {
        zs_block_t *block = ZS_CONTAINER(link, zs_block_t, link);
        if (block->bytes >= bytes) {
            return block;
        }
    }
    return NULL;
}

/*
 * Unused segments have just proved too small. They go only if that makes room or they are many, and
 * those whose end waits for a device go only at the arena's own limit.
 */
static void make_way(zs_arena_t *arena, size_t bytes, size_t limit)
{
    int segments = 0;

    ZS_LIST_EACH (link, &arena->regions) {
        segments++;
    }
    ZS_LIST_EACH (link, &arena->regions) {
        region_t *region = ZS_CONTAINER(link, region_t, link);
        bool waits = arena->source->keeps || region->mapping.pinned_for;
        if (region->taken == 0 && (bytes > room_below(arena, waits ? arena->limit : limit) ||
                                   (!waits && segments >= FEW_SEGMENTS))) {
            unmap_region(arena, region);
        }
    }
}

static zs_block_t *find_room(zs_arena_t *arena, size_t bytes, zs_tl_error_t *error)
{
    zs_block_t *block = first_fit(arena, bytes);

    if (!block) {
        reclaim(arena, SIZE_MAX);
        block = first_fit(arena, bytes);
    }
    /* Its pages may be untouched, unless they are pinned. */
    if (block && arena->is_short && !block->region->mapping.pinned_for &&
        bytes > free_share(arena) / FREE_PARTS) {
        tell_of_shortage(error);
        return NULL;
    }
    if (block) {
        return block;
    }
    size_t limit = arena->limit;
    if (bytes <= limit && arena->sharers > 0) {
        limit =
            zs_min(limit, (zs_min(free_share(arena), SIZE_MAX / 2) + arena->mapped) / FREE_PARTS);
    }
    if (bytes <= limit) {
        make_way(arena, bytes, limit);
    }
    return grow(arena, bytes, limit, error);
}

/* Without memory for a descriptor, the block keeps the surplus. */
static void split(zs_arena_t *arena, zs_block_t *block, size_t bytes)
{
    zs_block_t *rest = block->bytes > bytes ? new_descriptor(arena) : NULL;

    if (rest) {
        *rest = (zs_block_t){.is_free = true,
                             .offset = block->offset + bytes,
                             .bytes = block->bytes - bytes,
                             .region = block->region};
        zs_list_prepend(&block->neighbours, &rest->neighbours);
        zs_list_prepend(&block->link, &rest->link);
        block->bytes = bytes;
    }
}

zs_block_t *zs_arena_take(zs_arena_t *arena, size_t bytes, int readers, zs_tl_error_t *error)
{
    size_t flags = readers > 0 ? zs_round_up((size_t)readers + ZS_CACHE_LINE, ZS_LINE_PAIR) : 0;
    size_t total = flags + zs_round_up(bytes, ZS_LINE_PAIR);

    zs_lock(&arena->lock);
    zs_block_t *block = find_room(arena, total, error);
    if (block) {
        region_t *region = block->region;
        split(arena, block, total);
        zs_list_remove(&block->link);
        region->taken++;
        region->idle_since = -1;
        block->is_free = false;
        block->readers = readers;
        block->user = 0;
        block->data = region->mapping.segment.base + block->offset + flags;
        block->ref = (zs_ref_t){region->mapping.segment.id,
                                (uint32_t)((block->offset + flags) / ZS_LINE_PAIR)};
        zs_block_rearm(block);
    }
    zs_unlock(&arena->lock);
    return block;
}

uint32_t zs_arena_first_segment(zs_arena_t *arena)
{
    zs_tl_error_t ignored;
    uint32_t id = 0;

    zs_lock(&arena->lock);
    if (!zs_list_is_empty(&arena->regions) ||
        grow(arena, arena->least_segment, arena->limit, &ignored)) {
        id = ZS_CONTAINER(arena->regions.next, region_t, link)->mapping.segment.id;
    }
    zs_unlock(&arena->lock);
    return id;
}

const zs_mapping_t *zs_block_mapping(const zs_block_t *block)
{
    return &block->region->mapping;
}

void zs_block_pin(const zs_block_t *block, zs_device_t *device)
{
    zs_mapping_t *mapping = &block->region->mapping;

    zs_lock(&block->region->arena->lock);
    if (mapping->pinned_for ? mapping->pinned_for->is_gone : !mapping->is_unpinnable) {
        bool is_pinned = device->memory->pin(device, mapping->segment.base, mapping->segment.bytes);
        mapping->pinned_for = is_pinned ? device : NULL;
        mapping->is_unpinnable = !is_pinned;
    }
    zs_unlock(&block->region->arena->lock);
}

void zs_arena_tidy(zs_arena_t *arena)
{
    zs_lock(&arena->lock);
    reclaim(arena, QUICK_LOOK);
    zs_unlock(&arena->lock);
}

void zs_block_tidy_arena(const zs_block_t *block)
{
    zs_arena_tidy(block->region->arena);
}

void zs_block_give_back(zs_block_t *block)
{
    zs_arena_t *arena = block->region->arena;

    zs_lock(&arena->lock);
    set_free(arena, block);
    zs_unlock(&arena->lock);
}

void zs_block_retire(zs_block_t *block)
{
    zs_arena_t *arena = block->region->arena;

    zs_lock(&arena->lock);
    zs_list_append(&arena->retired, &block->link);
    zs_unlock(&arena->lock);
}

void zs_arena_trim(zs_arena_t *arena, double now, double idle)
{
    zs_lock(&arena->lock);
    reclaim(arena, SIZE_MAX);
    ZS_LIST_EACH (link, &arena->regions) {
        region_t *region = ZS_CONTAINER(link, region_t, link);
        if (region->taken == 0 && region->idle_since < 0) {
            region->idle_since = now;
        }
        if (region->taken == 0 && now - region->idle_since >= idle &&
            (!region->mapping.pinned_for || now - region->idle_since >= arena->pinned_idle)) {
            unmap_region(arena, region);
        }
    }
    zs_unlock(&arena->lock);
}

/* A pinned segment's end would wait for its device. */
void zs_arena_shed(zs_arena_t *arena)
{
    zs_lock(&arena->lock);
    reclaim(arena, SIZE_MAX);
    ZS_LIST_EACH (link, &arena->regions) {
        region_t *region = ZS_CONTAINER(link, region_t, link);
        if (region->taken == 0 && !region->mapping.pinned_for && arena->mapped > arena->allowance) {
            unmap_region(arena, region);
        }
    }
    zs_unlock(&arena->lock);
}

/* Two threads may both find it due, which is harmless. */
void zs_arena_heed_shortage(zs_arena_t *arena, double now)
{
    if (now < atomic_load_explicit(&arena->next_look, memory_order_relaxed)) {
        return;
    }
    atomic_store_explicit(&arena->next_look, now + LOOK_PERIOD, memory_order_relaxed);
    size_t share = arena->mapped > arena->least_segment ? free_share(arena) : SIZE_MAX;
    if (arena->mapped > share) {
        zs_arena_trim(arena, now, 0);
    }
    zs_lock(&arena->lock);
    arena->is_short = arena->mapped > share;
    zs_unlock(&arena->lock);
}

void zs_arena_free_all_of(zs_arena_t *arena, uint64_t user)
{
    zs_list_t found;

    zs_list_init(&found);
    zs_lock(&arena->lock);
    ZS_LIST_EACH (link, &arena->regions) {
        ZS_LIST_EACH (member, &ZS_CONTAINER(link, region_t, link)->blocks) {
            zs_block_t *block = ZS_CONTAINER(member, zs_block_t, neighbours);
            if (!block->is_free && block->user == user) {
                zs_list_remove(&block->link);
                zs_list_append(&found, &block->link);
            }
        }
    }
    for (zs_list_t *link; (link = zs_list_pop(&found));) {
        set_free(arena, ZS_CONTAINER(link, zs_block_t, link));
    }
    zs_unlock(&arena->lock);
}

bool zs_arena_has_readers(zs_arena_t *arena)
{
    zs_lock(&arena->lock);
    reclaim(arena, SIZE_MAX);
    bool has_readers = !zs_list_is_empty(&arena->retired);
    zs_unlock(&arena->lock);
    return has_readers;
}
