/*
 * Coherent caches of unlimited size, one for each rank, in front of the transport's shared memory.
 * They see only the accesses that accesses.c reports. Ranks must be coroutines.
 */
#ifndef ZS_SIM_CACHES_H
#define ZS_SIM_CACHES_H

#include <stdbool.h>
#include <stddef.h>

enum { ZS_SIM_MOST_CACHES = 64 };

/* Lines that a rank read without holding them, and wrote without being their only holder. */
typedef struct {
    size_t read, written;
} zs_sim_lines_t;

/* By the running rank. Returns whether the memory is shared. */
bool zs_sim_cache_access(const volatile void *address, size_t bytes, bool writes);
/* The rank's counts since this was last called for it. */
zs_sim_lines_t zs_sim_take_lines(int rank);
/* Once a world has ended. */
void zs_sim_caches_reset(void);

#endif
