/* A set of ranks, as a bit for each. */
#ifndef ZS_MEMORY_RANK_SET_H
#define ZS_MEMORY_RANK_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline size_t zs_rank_set_bytes(int ranks)
{
    return ((size_t)ranks + 7) / 8;
}

static inline bool zs_set_has(const uint8_t *set, int rank)
{
    return set[rank / 8] >> rank % 8 & 1;
}

static inline void zs_set_add(uint8_t *set, int rank)
{
    set[rank / 8] |= 1 << rank % 8;
}

static inline void zs_set_remove(uint8_t *set, int rank)
{
    set[rank / 8] &= ~(1 << rank % 8);
}

#endif
