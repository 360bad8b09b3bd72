/*
 * This is its intrusive hash table. Adding never fails, and allocates nothing while the table is
 * small, which the small path needs.
 */
#ifndef ZS_ENGINE_BASE_TABLE_H
#define ZS_ENGINE_BASE_TABLE_H

#include <stdint.h>

#include "engine/base/list.h"

enum { ZS_TABLE_FIRST_BITS = 3 };

typedef struct {
    zs_list_t link;
    uint64_t key;
} zs_entry_t;

typedef struct {
    zs_list_t *chains;
    unsigned bits;
    size_t count;
    zs_list_t first_chains[1 << ZS_TABLE_FIRST_BITS];
} zs_table_t;

void zs_table_init(zs_table_t *table);
/* Entries are their owners' to free. */
void zs_table_destroy(zs_table_t *table);
void zs_table_add(zs_table_t *table, zs_entry_t *entry, uint64_t key);
void zs_table_remove(zs_table_t *table, zs_entry_t *entry);
/* Entries with `key`, newest first: the one that follows `after`, or the first for NULL. */
zs_entry_t *zs_table_find(const zs_table_t *table, uint64_t key, const zs_entry_t *after);
/* Empties the table into `list`, by the entries' links. */
void zs_table_drain(zs_table_t *table, zs_list_t *list);

static inline uint64_t zs_mix(uint64_t seed, uint64_t number)
{
    uint64_t mixed = (seed ^ seed >> 31) * UINT64_C(0xbf58476d1ce4e5b9) +
                     (number + 1) * UINT64_C(0x9e3779b97f4a7c15);

    mixed = (mixed ^ mixed >> 32) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 29;
}

#endif
