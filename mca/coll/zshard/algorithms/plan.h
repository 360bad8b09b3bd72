/*
 * algorithms/ moves a collective's data. The plan chooses the algorithm and its sizes. It touches
 * no state, and is inline for the sake of small calls.
 */
#ifndef ZS_ALGORITHMS_PLAN_H
#define ZS_ALGORITHMS_PLAN_H

#include <stdlib.h>

#include "algorithms/across/costs.h"
#include "algorithms/algorithm.h"

enum {
    ZS_SLOT_PAYLOAD = 4096,
    ZS_HEADER_PAYLOAD = 80, /* of which 24 bytes share the ticket's cache line */
    /* A broadcast aside, only in a pipeline do a sender and a mere receiver copy at once. */
    ZS_MOST_EAGER_ONE_WAY = 64 << 10,
    /* What makes a round worth its overhead, which with a device is several calls of the driver. */
    ZS_LEAST_ONE_WAY_ROUND = 32 << 10,
    ZS_LEAST_STAGED_ROUND = 256 << 10
};

/* What a team's ranks have agreed on at wire-up. */
typedef struct {
    zs_hosts_t *hosts; /* NULL if there is just one */
    size_t eager_size;
    size_t whole_limit; /* see zs_whole_limit() */
    size_t eager_bcast_size;
} zs_terms_t;

/* What the ranks' headers have told. Before that, `bytes` is this rank's and the rest is zero. */
typedef struct {
    size_t bytes;       /* the tensor's true size */
    size_t chunk_bytes; /* the least of any pipe */
    bool all_can_swap;
    bool has_repeats;          /* of a gather across hosts, whose digests only the ring passes on */
    bool is_staged, is_direct; /* whether a call with a device passes through the host, or not */
} zs_offers_t;

/* How a rank offers its input with its header, unless that already lies in a bucket. */
typedef enum { ZS_IN_SLOT, ZS_EAGER, ZS_BY_PIPE } zs_protocol_t;

typedef struct {
    const zs_algorithm_t *algorithm;
    zs_protocol_t protocol;
    size_t least_round;
} zs_plan_t;

/*
 * Reducing everything on every rank saves a step, but each rank then reads `ranks` tensors, where
 * sharding reads one and gathers one. This is the largest allreduce for which the difference stays
 * within `extra_bytes`. With two ranks there is none.
 */
static inline size_t zs_whole_limit(int ranks, size_t extra_bytes)
{
    return ranks > 2 ? extra_bytes / (size_t)(ranks - 2) : SIZE_MAX;
}

/* The first whose condition holds is taken. zs_NAME is defined in NAME.c. */
#define ZS_ALGORITHMS(X)                                                                           \
    X(pairwise, is_across &&zs_task_exchanges(task))                                               \
    X(carried_sharded, is_carried &&zs_suits_sharding(task, terms->hosts, offers.bytes))           \
    X(carried_whole, is_carried)                                                                   \
    X(radix_pipeline,                                                                              \
      is_across && !offers.has_repeats && zs_suits_radix(task, terms->hosts, offers.bytes))        \
    X(trees, is_across &&zs_task_is_from_root(task))                                               \
    X(ring, is_across)                                                                             \
    X(large_elements, offers.chunk_bytes > 0 && zs_task_reduces(task) &&                           \
                          task->reduction.element_bytes > offers.chunk_bytes / pieces)             \
    X(swap, offers.all_can_swap)                                                                   \
    X(allgather, task->collective == ZS_ALLGATHER)                                                 \
    X(reduce_scatter, task->collective == ZS_REDUCE_SCATTER)                                       \
    X(allreduce_whole, is_whole)                                                                   \
    X(allreduce_sharded, task->collective == ZS_ALLREDUCE || task->collective == ZS_REDUCE)        \
    X(exchange, zs_task_exchanges(task))                                                           \
    X(bcast, task->collective == ZS_BCAST)                                                         \
    X(barrier, task->collective == ZS_BARRIER)

#define ZS_DECLARE(name, condition) extern const zs_algorithm_t zs_##name;
#define ZS_CHOOSE(name, condition)                                                                 \
    if (condition) {                                                                               \
        return &zs_##name;                                                                         \
    }

ZS_ALGORITHMS(ZS_DECLARE)

/* Whether this rank's task can. Nor may its input be shared whole. */
bool zs_swap_suits(const zs_task_t *task);

static inline const zs_algorithm_t *zs_algorithm_for(const zs_task_t *task, const zs_terms_t *terms,
                                                     zs_offers_t offers)
{
    /* The collectives that the algorithms across hosts know. */
    enum {
        ACROSS = 1 << ZS_ALLGATHER | 1 << ZS_REDUCE_SCATTER | 1 << ZS_ALLREDUCE | 1 << ZS_BCAST |
                 1 << ZS_BARRIER | 1 << ZS_ALLTOALL | 1 << ZS_GATHER | 1 << ZS_SCATTER |
                 1 << ZS_REDUCE | 1 << ZS_SCAN | 1 << ZS_EXSCAN
    };
    bool is_across = terms->hosts;
    bool is_carried = is_across && zs_suits_carrying(task, terms->hosts, offers.bytes);
    /* The senders of a small reduce may have left, and so can take no slice. */
    bool is_whole = zs_task_scans(task) ||
                    (task->collective == ZS_ALLREDUCE && task->bytes <= terms->whole_limit) ||
                    (task->collective == ZS_REDUCE &&
                     task->bytes <= zs_max(terms->whole_limit, ZS_SLOT_PAYLOAD));
    size_t pieces = is_whole ? 1 : (size_t)task->ranks; /* in a chunk */

    if (!is_across || ACROSS >> task->collective & 1) {
        ZS_ALGORITHMS(ZS_CHOOSE)
    }
    abort();
}

/* A table lies at the end of a slot's body, and an input in the header or at the body's start. */
static inline bool zs_table_fits_slot(int ranks, size_t input)
{
    return zs_table_bytes(ranks) + (input > ZS_HEADER_PAYLOAD ? input : 0) <= ZS_SLOT_PAYLOAD;
}

static inline zs_plan_t zs_plan(const zs_task_t *task, const zs_terms_t *terms, zs_offers_t offers)
{
    /* Where every rank both writes and reads, short rounds have nothing to overlap. */
    zs_plan_t plan = {zs_algorithm_for(task, terms, offers), ZS_BY_PIPE, offers.chunk_bytes};
    bool exchanges = zs_task_exchanges(task);
    bool is_one_way = zs_task_traits(task)->has_root || zs_task_scans(task);
    size_t input = zs_task_largest_input(task);
    bool fits_slot = input <= ZS_SLOT_PAYLOAD &&
                     (!exchanges || !task->sent.starts || zs_table_fits_slot(task->ranks, input));

    if (terms->hosts) {
        zs_protocol_t small = fits_slot ? ZS_IN_SLOT : ZS_EAGER;

        plan.protocol = (exchanges ? zs_suits_routing(task, terms->hosts) : !plan.algorithm->init)
                            ? small
                            : ZS_BY_PIPE;
    } else if (fits_slot && plan.algorithm->at_once) {
        plan.protocol = ZS_IN_SLOT;
    } else if (zs_task_is_from_root(task) ? input <= terms->eager_bcast_size
                                          : input <= terms->eager_size &&
                                                (!is_one_way || input <= ZS_MOST_EAGER_ONE_WAY)) {
        plan.protocol = ZS_EAGER;
    }
    if (offers.is_staged || ((is_one_way || exchanges) && !offers.is_direct)) {
        plan.least_round = offers.is_staged ? ZS_LEAST_STAGED_ROUND : ZS_LEAST_ONE_WAY_ROUND;
    }
    return plan;
}

#endif
