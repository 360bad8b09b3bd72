/* algorithms/ moves a collective's data. This is the arithmetic of who owns which bytes. */
#ifndef ZS_ALGORITHMS_PATTERNS_SHARDS_H
#define ZS_ALGORITHMS_PATTERNS_SHARDS_H

#include <stddef.h>

enum { ZS_CACHE_LINE = 64 };

/* A tensor's packed bytes, cut into one shard a rank. */
typedef struct {
    size_t largest;
    const size_t *starts; /* ranks + 1 of them; NULL when every shard is the largest */
} zs_shards_t;

static inline size_t zs_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t zs_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t zs_divide_up(size_t amount, size_t unit)
{
    return (amount + unit - 1) / unit;
}

static inline size_t zs_round_up(size_t amount, size_t unit)
{
    return zs_divide_up(amount, unit) * unit;
}

/* How much of [offset, offset + bytes) lies below `end`. */
static inline size_t zs_clip(size_t offset, size_t bytes, size_t end)
{
    return offset < end ? zs_min(bytes, end - offset) : 0;
}

static inline size_t zs_shard_start(const zs_shards_t *shards, int rank)
{
    return shards->starts ? shards->starts[rank] : (size_t)rank * shards->largest;
}

static inline size_t zs_shard_bytes(const zs_shards_t *shards, int rank)
{
    return shards->starts ? shards->starts[rank + 1] - shards->starts[rank] : shards->largest;
}

/* Each rank starts with another peer, so that they do not all read one cache at once. */
static inline int zs_next_rank(int rank, int ranks)
{
    return rank + 1 == ranks ? 0 : rank + 1;
}

/* The unit in which to cut: whole cache lines where those are whole elements, else elements. */
static inline size_t zs_cut_unit(size_t element_bytes)
{
    return ZS_CACHE_LINE % element_bytes == 0 ? ZS_CACHE_LINE : element_bytes;
}

#endif
