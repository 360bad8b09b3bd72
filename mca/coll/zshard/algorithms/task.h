/* algorithms/ moves a collective's data. A task is one rank's part in it, in packed bytes. */
#ifndef ZS_ALGORITHMS_TASK_H
#define ZS_ALGORITHMS_TASK_H

#include "algorithms/reduction.h"
#include "algorithms/shards.h"

typedef enum {
    ZS_ALLGATHER,
    ZS_REDUCE_SCATTER,
    ZS_ALLREDUCE,
    ZS_BCAST,
    ZS_BARRIER,
    ZS_COLLECTIVE_COUNT
} zs_collective_t;

/* One tensor of a list's input. Its shards lie on end. */
typedef struct {
    uintptr_t start;
    size_t shard_bytes;
    bool is_late; /* a pending call writes it, so the post could not copy it */
} zs_tensor_t;

/* The bytes that the result of a list's tensor may cover, and its input too if that is in place. */
typedef struct {
    uintptr_t start, end;
    int index;
} zs_target_t;

/* What only the calls of zshard.h have: a list of tensors, or else a broadcast's count to tell. */
typedef struct {
    bool is_list;
    uint64_t list_hash;     /* of the tensors' sizes, and of which repeat which */
    zs_layout_t **gathered; /* if set, each rank's shard has a layout of its own */
    zs_tensor_t *inputs;    /* in packed order; none if the list is in place */
    zs_target_t *targets;   /* by address, without empty tensors and duplicates */
    int input_count, target_count;
    bool is_copied_in_parts; /* the tensors that are not late come first */
    size_t root_bytes;       /* once the broadcast has ended */
} zs_extension_t;

typedef struct {
    zs_collective_t collective;
    int rank, ranks;
    int root;
    size_t bytes; /* the whole tensor: an allgather's output, a reduce-scatter's input */
    zs_buffer_t input, output;
    bool in_place;    /* the input lies in the output */
    uint8_t type_tag; /* from MPIX_Zshard_set_type_tag */
    zs_shards_t shards;
    /* A gathered shard starts at its displacement from the output, or else `spacing` a rank. */
    const ptrdiff_t *displacements;
    ptrdiff_t spacing;
    const bool *unchanged; /* if set, which shards a gather leaves alone */
    zs_reduction_t reduction;
    const zs_memory_t *streaming; /* set if the output takes non-temporal stores */
    zs_extension_t *extension;
} zs_task_t;

static inline bool zs_task_reduces(const zs_task_t *task)
{
    return task->collective == ZS_ALLREDUCE || task->collective == ZS_REDUCE_SCATTER;
}

/* Where this rank's output of a reduction starts in the tensor. */
static inline size_t zs_task_output_start(const zs_task_t *task)
{
    return task->collective == ZS_REDUCE_SCATTER ? zs_shard_start(&task->shards, task->rank) : 0;
}

/* What a rank contributes. For a broadcast's root, that is true only of its own task. */
static inline size_t zs_task_input_bytes(const zs_task_t *task, int rank)
{
    switch (task->collective) {
    case ZS_ALLGATHER:
        return zs_shard_bytes(&task->shards, rank);
    case ZS_BCAST:
        return rank == task->root ? task->bytes : 0;
    default:
        return task->bytes;
    }
}

/* How many shards of each tensor a list's input has. */
static inline size_t zs_task_shards_sent(const zs_task_t *task)
{
    return task->collective == ZS_REDUCE_SCATTER ? (size_t)task->ranks : 1;
}

static inline size_t zs_task_largest_input(const zs_task_t *task)
{
    return task->collective == ZS_ALLGATHER ? task->shards.largest : task->bytes;
}

static inline size_t zs_task_output_bytes(const zs_task_t *task)
{
    return task->collective == ZS_REDUCE_SCATTER ? zs_shard_bytes(&task->shards, task->rank)
                                                 : task->bytes;
}

/* Whether a rank whose buffer is still its to read can work from that, and not from a copy. */
static inline bool zs_task_input_is_at_hand(const zs_task_t *task)
{
    /* An in-place reduce-scatter writes its output over its input, shifted. */
    return !task->input.layout && (!task->input.queue || task->input.queue->is_direct) &&
           !(task->in_place && task->collective == ZS_REDUCE_SCATTER);
}

/* Where a gather puts a rank's shard. */
static inline zs_buffer_t zs_task_gathered(const zs_task_t *task, int rank)
{
    ptrdiff_t displacement = task->displacements ? task->displacements[rank] : rank * task->spacing;
    zs_layout_t *layout = task->output.layout;

    if (layout && task->extension && task->extension->gathered) {
        layout = task->extension->gathered[rank];
    }
    return (zs_buffer_t){task->output.origin + (uintptr_t)displacement, layout, task->output.queue};
}

/* The first shard that has bytes, or else the last. */
static inline zs_buffer_t zs_task_first_gathered(const zs_task_t *task)
{
    int rank = 0;

    while (zs_shard_bytes(&task->shards, rank) == 0 && rank + 1 < task->ranks) {
        rank++;
    }
    return zs_task_gathered(task, rank);
}

#endif
