/*
 * algorithms/ moves a collective's data. Across hosts, a small call's data rides with the hosts'
 * agreement on it, in a logarithmic number of steps. This is what a run of hosts has collected: its
 * reduced tensor, its ranks' shards end to end, or a broadcast's data if its root is among them.
 */
#ifndef ZS_ALGORITHMS_DOUBLING_H
#define ZS_ALGORITHMS_DOUBLING_H

#include "algorithms/hosts.h"
#include "algorithms/task.h"

enum {
    ZS_DOUBLING_BYTES = 32 << 10,
    /* Between two hosts it sends no more than the ring, but for a reduce-scatter. */
    ZS_DOUBLING_PAIR_BYTES = 64 << 10,
    /* A gather sends each shard to a host once this way too. No summary carries more. */
    ZS_DOUBLING_GATHER_BYTES = 256 << 10
};

/* `bytes` is the tensor's true size. This rests on nothing that changes between runs. */
static inline bool zs_doubling_applies(const zs_task_t *task, const zs_hosts_t *hosts, size_t bytes)
{
    if (bytes > 0 && task->reduction.is_ordered && !hosts->in_order) {
        return false;
    }
    if (hosts->count == 2 && task->collective != ZS_REDUCE_SCATTER) {
        return bytes <= ZS_DOUBLING_PAIR_BYTES;
    }
    return task->collective == ZS_ALLGATHER
               ? task->shards.largest <= ZS_DOUBLING_BYTES && bytes <= ZS_DOUBLING_GATHER_BYTES
               : bytes <= ZS_DOUBLING_BYTES;
}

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
/* Finds each rank's shard in what all hosts have collected for a gather. */
void zs_doubling_shards(const zs_task_t *task, const zs_hosts_t *hosts, const char *all,
                        const void **shards);
/* Writes the output of any other collective from what all hosts have collected. */
void zs_doubling_deliver(const zs_task_t *task, const char *all, size_t bytes);

#endif
