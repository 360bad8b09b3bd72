/*
 * algorithms/ moves a collective's data. This chooses the stores with which a rank fills its pipe.
 *
 * Between cores that share a cache, ordinary ones are the fastest. Between chiplets or sockets, the
 * way through memory can be twice as fast, since no line is fetched back from its last reader. A
 * virtual machine hides which case holds, and changes it unasked. So long pipelines time both on
 * their own rounds, now and then. Readers cannot tell the difference, and so ranks need not agree.
 */
#ifndef ZS_ALGORITHMS_STORES_H
#define ZS_ALGORITHMS_STORES_H

#include <stdatomic.h>

#include "memory/memory.h"

/* A hint that one pipeline leaves for the next between the same ranks. It starts as zeroes. */
typedef struct {
    atomic_size_t rounds_to_trial;
    atomic_bool streams;
} zs_stores_habit_t;

typedef struct {
    const zs_memory_t *memory;    /* NULL if all stores are ordinary */
    const zs_memory_t *streaming; /* `memory` if this round's are non-temporal */
    zs_stores_habit_t *habit;
    size_t trial; /* the round at which one begins */
    size_t rounds;
    double started_at, ordinary_seconds, streaming_seconds;
} zs_stores_t;

/* `memory` may be NULL, and then so may `habit`. */
void zs_stores_init(zs_stores_t *stores, const zs_memory_t *memory, zs_stores_habit_t *habit,
                    size_t rounds);
/* These enclose a round's copies. At the end they are ordered like ordinary stores. */
void zs_stores_begin(zs_stores_t *stores, size_t round);
void zs_stores_end(zs_stores_t *stores, size_t round);

#endif
