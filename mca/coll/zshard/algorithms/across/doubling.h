/*
 * algorithms/ moves a collective's data. Across hosts, a small call's data rides with the hosts'
 * agreement on it, in a logarithmic number of steps. This is what a run of hosts has collected: its
 * reduced tensor, its ranks' shards end to end, or a broadcast's data if its root is among them.
 */
#ifndef ZS_ALGORITHMS_DOUBLING_H
#define ZS_ALGORITHMS_DOUBLING_H

#include "algorithms/plan.h"

typedef struct {
    const char *data;
    size_t bytes;
    int ranks; /* of the run */
} zs_collected_t;

/* How much hosts [first, end) collect. */
size_t zs_doubling_bytes(const zs_task_t *task, const zs_hosts_t *hosts, size_t bytes, int first,
                         int end);
/* This host's, from its ranks' inputs. Spoils that array. */
void zs_doubling_collect(const zs_task_t *task, const zs_hosts_t *hosts, const void **inputs,
                         char *to, size_t bytes);
/* Joins two neighbouring runs', the lower one first. `to` overlaps neither. */
void zs_doubling_join(const zs_task_t *task, char *to, zs_collected_t low, zs_collected_t high);

#endif
