/*
 * An arena hands out blocks of this process's shared memory, or of a device's.
 *
 * Before a block's data lie its mark, and a flag for each rank that may read it. All of them set is
 * the block's finish event: only then is it used again, and nothing ever waits for that of another
 * block.
 */
#ifndef ZS_ENGINE_STATE_ARENA_H
#define ZS_ENGINE_STATE_ARENA_H

#include "algorithms/pipe.h"
#include "engine/base/list.h"
#include "engine/base/lock.h"
#include "topology/topology.h"
#include "ucx_tl/ucx_tl.h"

/* How other processes name a block's data. All zeroes is no block. */
typedef struct {
    uint32_t segment;
    uint32_t offset; /* in ZS_LINE_PAIRs */
} zs_ref_t;

typedef struct zs_arena zs_arena_t;

typedef struct {
    char *data;
    zs_ref_t ref;
    int readers;   /* its owner may lower this */
    uint64_t user; /* 0, or the key of the team that has retired or abandoned it */
                   /* The rest is the arena's. */
    bool is_free;
    size_t offset, bytes;
    struct zs_region *region;
    zs_list_t neighbours; /* the region's blocks, by address */
    zs_list_t link;       /* among the free, the retired or the spare */
} zs_block_t;

/* What an arena cuts its blocks from. */
typedef struct {
    zs_tl_segment_t segment;
    zs_device_t *pinned_for; /* on the host */
    bool is_unpinnable;
    zs_block_t *label; /* on a device: see device/blocks.h */
} zs_mapping_t;

typedef struct {
    bool (*map)(zs_arena_t *arena, size_t bytes, zs_mapping_t *mapping, zs_tl_error_t *error);
    /* False if it must stay for now. `is_last` when the arena is destroyed. */
    bool (*unmap)(zs_arena_t *arena, zs_mapping_t *mapping, bool is_last);
    /* What could still be mapped, by all who share the memory. May be SIZE_MAX. */
    size_t (*free_bytes)(zs_arena_t *arena);
    bool keeps; /* segments for long, so that outgrown ones must not pile up */
} zs_source_t;

struct zs_arena {
    zs_lock_t lock;
    const zs_source_t *source; /* shared memory, unless its owner changes this before use */
    zs_tl_t *tl;
    const zs_topology_t *topology;
    size_t least_segment, limit;
    /* Of the process's base, if its owner sets this. It serves as any one segment that fits. */
    zs_tl_segment_t base_part;
    bool uses_base_part;
    /* If its owner sets this, it takes only from its share of the memory that is free. */
    int sharers;
    bool is_short; /* it held more than that share at the last look */
    _Atomic double next_look;
    double pinned_idle;      /* the least that a trim asks of a pinned segment */
    atomic_size_t mapped;    /* never above the limit */
    atomic_size_t allowance; /* above this, unused segments go at once */
    zs_list_t regions, free, retired, spare;
};

void zs_arena_init(zs_arena_t *arena, zs_tl_t *tl, const zs_topology_t *topology,
                   size_t least_segment, size_t limit);
/* Frees the bookkeeping of every block. Shared segments end with the transport. */
void zs_arena_destroy(zs_arena_t *arena);

/* NULL past the limit, or without memory; `error` says which. */
zs_block_t *zs_arena_take(zs_arena_t *arena, size_t bytes, int readers, zs_tl_error_t *error);
/* The id of the arena's first segment, mapped now if need be, or 0 if there can be none. */
uint32_t zs_arena_first_segment(zs_arena_t *arena);
/* Takes back a few finished blocks, so that the next ones are warm. */
void zs_arena_tidy(zs_arena_t *arena);
/* Unmaps the segments that have been unused for `idle` seconds. `now` is any monotonic clock. */
void zs_arena_trim(zs_arena_t *arena, double now, double idle);
/* Unmaps those that are unused now, if memory has filled. It looks only now and then. */
void zs_arena_heed_shortage(zs_arena_t *arena, double now);
/* Unmaps unused segments until the arena is within its allowance. */
void zs_arena_shed(zs_arena_t *arena);
/* Takes back the blocks of a team that is over on all ranks, finished or not. */
void zs_arena_free_all_of(zs_arena_t *arena, uint64_t user);
/* Whether some retired block still awaits its finish event. */
bool zs_arena_has_readers(zs_arena_t *arena);

const zs_mapping_t *zs_block_mapping(const zs_block_t *block);
/* Pins a host block's whole segment for as long as that lasts, so that copies can run behind. */
void zs_block_pin(const zs_block_t *block, zs_device_t *device);
/* zs_arena_tidy(), for the block's arena. */
void zs_block_tidy_arena(const zs_block_t *block);
/* For a block that no other rank is using or will use. */
void zs_block_give_back(zs_block_t *block);
/* Gives the block back after its finish event. The owner sets its own flag like any reader. */
void zs_block_retire(zs_block_t *block);
/* A rank that has yet to leave the block, or -1 after its finish event. */
int zs_block_first_reader(const zs_block_t *block);
/* Resets a finished block's mark and flags, for another use. */
void zs_block_rearm(zs_block_t *block);

/* Cheap enough for the end of every call. */
static inline void zs_arena_heed_surplus(zs_arena_t *arena)
{
    if (atomic_load_explicit(&arena->mapped, memory_order_relaxed) >
        atomic_load_explicit(&arena->allowance, memory_order_relaxed)) {
        zs_arena_shed(arena);
    }
}

/* A peer's block's data as mapped here, or NULL. */
static inline char *zs_block_open(zs_tl_peer_t *peer, zs_ref_t ref, zs_tl_error_t *error)
{
    char *base = zs_tl_segment_attach(peer, ref.segment, error);

    return base ? base + (size_t)ref.offset * ZS_LINE_PAIR : NULL;
}

/* Shorter copies between cores are much slower, since each must first fetch the lines it fills. */
enum { ZS_FILLED_PIECE = 16 << 10 };

/* How many bytes may be read. It is SIZE_MAX unless the owner sets it: see run/follow.h. */
static inline atomic_size_t *zs_block_mark(const void *data)
{
    return (atomic_size_t *)data - 1;
}

static inline void zs_block_show_filled(const zs_block_t *block, size_t bytes)
{
    atomic_store_explicit(zs_block_mark(block->data), bytes, memory_order_release);
}

static inline size_t zs_block_filled(const void *data)
{
    return atomic_load_explicit(zs_block_mark(data), memory_order_acquire);
}

/* Below the mark's cache line, so that the flags of 64 readers take just one. */
static inline atomic_bool *zs_block_flag(const void *data, int reader)
{
    return (atomic_bool *)data - ZS_CACHE_LINE - 1 - reader;
}

/* This rank's last access to a block. */
static inline void zs_block_leave(const void *data, int reader)
{
    atomic_store_explicit(zs_block_flag(data, reader), true, memory_order_release);
}

#endif
