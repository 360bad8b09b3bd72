#include "algorithms/patterns/hosts.h"

#include <stdlib.h>

typedef struct {
    uint64_t key;
    int rank;
} entry_t;

static int by_key_and_rank(const void *left, const void *right)
{
    const entry_t *a = left;
    const entry_t *b = right;

    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

/* By host and local rank. Each entry's key ends as the lowest rank of its host. */
static void sort_by_host(entry_t *entries, const uint64_t *groups, int ranks)
{
    for (int rank = 0; rank < ranks; rank++) {
        entries[rank] = (entry_t){groups[rank], rank};
    }
    qsort(entries, (size_t)ranks, sizeof *entries, by_key_and_rank);
    for (int i = 0; i < ranks; i++) {
        bool continues = i > 0 && groups[entries[i].rank] == groups[entries[i - 1].rank];
        entries[i].key = continues ? entries[i - 1].key : (uint64_t)entries[i].rank;
    }
    qsort(entries, (size_t)ranks, sizeof *entries, by_key_and_rank);
}

zs_hosts_t *zs_hosts_create(const uint64_t *groups, int ranks, int rank, zs_network_t network)
{
    zs_hosts_t *hosts = malloc(sizeof *hosts + (2 * (size_t)ranks + 1) * sizeof(int));
    entry_t *entries = malloc((size_t)ranks * sizeof *entries);

    if (!hosts || !entries) {
        free(hosts);
        free(entries);
        return NULL;
    }
    sort_by_host(entries, groups, ranks);
    *hosts = (zs_hosts_t){.least_local_size = ranks,
                          .in_order = true,
                          .first = hosts->ranks + ranks,
                          .network = network};
    for (int i = 0; i < ranks; i++) {
        if (i == 0 || entries[i].key != entries[i - 1].key) {
            hosts->first[hosts->count++] = i;
        }
        hosts->ranks[i] = entries[i].rank;
        hosts->in_order &= entries[i].rank == i;
        if (entries[i].rank == rank) {
            hosts->own = hosts->count - 1;
            hosts->local_rank = i - hosts->first[hosts->own];
        }
    }
    hosts->first[hosts->count] = ranks;
    for (int host = 0; host < hosts->count; host++) {
        hosts->least_local_size =
            (int)zs_min((size_t)hosts->least_local_size, (size_t)zs_hosts_local_size(hosts, host));
    }
    free(entries);
    return hosts;
}

void zs_hosts_destroy(zs_hosts_t *hosts)
{
    free(hosts);
}

/* The first host of a pair, or the single host, that has this place among a power of two. */
static int host_at(int place, int pairs)
{
    return place < pairs ? 2 * place : place + pairs;
}

bool zs_doubling_step(int hosts, int host, int index, zs_doubling_step_t *step)
{
    int levels = 0;

    while (2 << levels <= hosts) {
        levels++;
    }
    int pairs = hosts - (1 << levels);
    bool is_paired = host < 2 * pairs;

    if (is_paired && host % 2 == 1) {
        *step = (zs_doubling_step_t){host - 1, true, true, 0, hosts};
        return index == 0;
    }
    int level = index - is_paired;
    if (level < 0 || level >= levels) {
        *step = (zs_doubling_step_t){host + 1, level >= 0, level < 0, host + 1, host + 2};
        return is_paired && level <= levels;
    }
    int partner = (is_paired ? host / 2 : host - pairs) ^ 1 << level;
    int first = partner >> level << level;
    *step = (zs_doubling_step_t){host_at(partner, pairs), true, true, host_at(first, pairs),
                                 host_at(first + (1 << level), pairs)};
    return true;
}

/*
 * Each tick has room for one send. An even index starts a piece, if that is the tick's send. An odd
 * one receives what the previous host sent a batch of ticks ago, and passing that on is.
 */
bool zs_ring_step_at(int hosts, size_t index, zs_ring_step_t *step)
{
    bool receives = index % 2 == 1;
    size_t tick = index / 2;

    if (receives && tick < ZS_RING_BATCH) {
        return false;
    }
    tick -= receives ? ZS_RING_BATCH : 0;
    size_t lap = tick / ZS_RING_BATCH;
    int hop = (int)(lap % (size_t)(hosts - 1));

    step->piece = lap / (size_t)(hosts - 1) * ZS_RING_BATCH + tick % ZS_RING_BATCH;
    step->hops = receives ? hop + 1 : 0;
    return receives || hop == 0;
}
