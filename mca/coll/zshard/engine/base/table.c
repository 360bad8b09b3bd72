#include "engine/base/table.h"

#include <stdlib.h>

static zs_list_t *chain_of(const zs_table_t *table, uint64_t key)
{
    return &table->chains[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - table->bits)];
}

static void use_chains(zs_table_t *table, zs_list_t *chains, unsigned bits)
{
    table->chains = chains;
    table->bits = bits;
    table->count = 0;
    for (size_t i = 0; i < (size_t)1 << bits; i++) {
        zs_list_init(&chains[i]);
    }
}

void zs_table_init(zs_table_t *table)
{
    use_chains(table, table->first_chains, ZS_TABLE_FIRST_BITS);
}

void zs_table_destroy(zs_table_t *table)
{
    if (table->chains != table->first_chains) {
        free(table->chains);
    }
}

void zs_table_drain(zs_table_t *table, zs_list_t *list)
{
    for (size_t i = 0; i < (size_t)1 << table->bits; i++) {
        zs_list_splice(list, &table->chains[i]);
    }
    table->count = 0;
}

/* Without memory the chains just get longer. */
static void grow(zs_table_t *table)
{
    zs_list_t *chains = malloc(sizeof *chains << (table->bits + 1));
    zs_list_t all;

    if (!chains) {
        return;
    }
    zs_list_init(&all);
    zs_table_drain(table, &all);
    zs_table_destroy(table);
    use_chains(table, chains, table->bits + 1);
    for (zs_list_t *link; (link = zs_list_pop(&all)); table->count++) {
        zs_list_append(chain_of(table, ZS_CONTAINER(link, zs_entry_t, link)->key), link);
    }
}

void zs_table_add(zs_table_t *table, zs_entry_t *entry, uint64_t key)
{
    if (table->count >> table->bits > 1) {
        grow(table);
    }
    entry->key = key;
    zs_list_prepend(chain_of(table, key), &entry->link);
    table->count++;
}

void zs_table_remove(zs_table_t *table, zs_entry_t *entry)
{
    zs_list_remove(&entry->link);
    table->count--;
}

zs_entry_t *zs_table_find(const zs_table_t *table, uint64_t key, const zs_entry_t *after)
{
    const zs_list_t *chain = chain_of(table, key);

    for (zs_list_t *link = after ? after->link.next : chain->next; link != chain;
         link = link->next) {
        zs_entry_t *entry = ZS_CONTAINER(link, zs_entry_t, link);
        if (entry->key == key) {
            return entry;
        }
    }
    return NULL;
}
