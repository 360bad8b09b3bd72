#include "test/sim/world/caches.h"

#include <stdlib.h>

#include "test/sim/world/internal.h"

enum {
    PAGE_BYTES = 4096, /* no machine has smaller ones, so a segment shares none */
    PAGE_LINES = PAGE_BYTES / ZS_CACHE_LINE,
    TABLE_PAGES = 1 << 18,
    TABLES = 1 << 18 /* for addresses of 48 bits */
};

/* For each line of a page, a bit for each rank that holds it. NULL if the page is not shared. */
typedef uint64_t *holders_t;

static holders_t *tables[TABLES];
static uint64_t untouched; /* stands for a page's holders until its first access */
static zs_sim_lines_t counts[ZS_SIM_MOST_CACHES];

static void share(const zs_tl_segment_t *segment)
{
    uintptr_t base = (uintptr_t)segment->base;

    for (uintptr_t page = base / PAGE_BYTES; page * PAGE_BYTES < base + segment->bytes; page++) {
        holders_t **table = &tables[page / TABLE_PAGES];

        *table = *table ? *table : zs_sim_allocate(TABLE_PAGES * sizeof **table);
        (*table)[page % TABLE_PAGES] = &untouched;
    }
}

bool __real_zs_tl_take_base_part(zs_tl_t *tl, size_t bytes, zs_tl_segment_t *part);

bool __wrap_zs_tl_take_base_part(zs_tl_t *tl, size_t bytes, zs_tl_segment_t *part)
{
    bool is_taken = __real_zs_tl_take_base_part(tl, bytes, part);

    if (is_taken) {
        share(part);
    }
    return is_taken;
}

bool __real_zs_tl_segment_create(zs_tl_t *tl, size_t bytes, zs_tl_segment_t *segment,
                                 zs_tl_error_t *error);

bool __wrap_zs_tl_segment_create(zs_tl_t *tl, size_t bytes, zs_tl_segment_t *segment,
                                 zs_tl_error_t *error)
{
    bool is_created = __real_zs_tl_segment_create(tl, bytes, segment, error);

    if (is_created) {
        share(segment);
    }
    return is_created;
}

static holders_t *page_of(uintptr_t line)
{
    uintptr_t page = line / PAGE_LINES;
    holders_t *table = tables[page / TABLE_PAGES % TABLES];

    return table && table[page % TABLE_PAGES] ? &table[page % TABLE_PAGES] : NULL;
}

static void touch(uintptr_t line, int rank, bool writes)
{
    holders_t *page = page_of(line);
    uint64_t own = UINT64_C(1) << rank;

    ZS_SIM_REQUIRE(page, "an access runs past the end of its segment");
    if (*page == &untouched) {
        *page = zs_sim_allocate(PAGE_LINES * sizeof **page);
    }
    uint64_t *holders = &(*page)[line % PAGE_LINES];

    if (writes) {
        counts[rank].written += *holders != own;
        *holders = own;
    } else {
        counts[rank].read += !(*holders & own);
        *holders |= own;
    }
}

bool zs_sim_cache_access(const volatile void *address, size_t bytes, bool writes)
{
    uintptr_t start = (uintptr_t)address;

    if (bytes == 0 || !page_of(start / ZS_CACHE_LINE)) {
        return false;
    }
    int rank = zs_sim_self()->rank;

    ZS_SIM_REQUIRE(rank < ZS_SIM_MOST_CACHES, "too many ranks");
    for (uintptr_t line = start / ZS_CACHE_LINE; line * ZS_CACHE_LINE < start + bytes; line++) {
        touch(line, rank, writes);
    }
    return true;
}

zs_sim_lines_t zs_sim_take_lines(int rank)
{
    zs_sim_lines_t lines = counts[rank];

    counts[rank] = (zs_sim_lines_t){0};
    return lines;
}

void zs_sim_caches_reset(void)
{
    for (size_t table = 0; table < TABLES; table++) {
        for (size_t page = 0; tables[table] && page < TABLE_PAGES; page++) {
            if (tables[table][page] != &untouched) {
                free(tables[table][page]);
            }
        }
        free(tables[table]);
        tables[table] = NULL;
    }
}
