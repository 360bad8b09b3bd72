/*
 * algorithms/ moves a collective's data. An algorithm runs directly, when all inputs lie whole in
 * shared memory, or else as the stages of a pipeline. Every one reduces in rank order, so the
 * choice among them never changes a bit of the result.
 */
#ifndef ZS_ALGORITHMS_ALGORITHM_H
#define ZS_ALGORITHMS_ALGORITHM_H

#include "algorithms/task.h"

enum { ZS_MAX_STAGES = 3 };

typedef struct zs_pipeline zs_pipeline_t;
typedef void zs_stage_fn(zs_pipeline_t *pipeline, size_t round);

typedef struct {
    /*
     * `inputs` has each rank's packed input, and is spoiled. `bytes` is the tensor's true size: a
     * broadcast's is its root's. NULL if ranks need each other's results.
     */
    void (*direct)(const zs_task_t *task, const void **inputs, size_t bytes);
    /* Sets the pipeline's piece and rounds, alike on all ranks. False without memory. */
    bool (*plan)(zs_pipeline_t *pipeline);
    /* The first stage puts this rank's input in a pipe, and does nothing else. */
    zs_stage_fn *stages[ZS_MAX_STAGES];
    int stage_count;
    /* If set, a stage also waits for this. */
    bool (*is_ready)(zs_pipeline_t *pipeline, int stage, size_t round);
    /* If set, follows each stage once its work is done. On a device that is some time later. */
    void (*conclude)(zs_pipeline_t *pipeline, int stage, size_t round);
} zs_algorithm_t;

extern const zs_algorithm_t zs_allgather;
extern const zs_algorithm_t zs_reduce_scatter;
extern const zs_algorithm_t zs_allreduce_whole;
extern const zs_algorithm_t zs_allreduce_sharded;
extern const zs_algorithm_t zs_bcast;
extern const zs_algorithm_t zs_barrier;
extern const zs_algorithm_t zs_large_elements;
/* Replaces a pipeline of two ranks, if it suits both tasks and neither input is shared whole. */
extern const zs_algorithm_t zs_swap;

bool zs_swap_suits(const zs_task_t *task);

/*
 * Reducing everything on every rank saves a step, but each rank then reads `ranks` tensors, where
 * sharding reads one and gathers one. This is the largest allreduce for which the difference stays
 * within `extra_bytes`. With two ranks there is none.
 */
static inline size_t zs_allreduce_whole_limit(int ranks, size_t extra_bytes)
{
    return ranks > 2 ? extra_bytes / (size_t)(ranks - 2) : SIZE_MAX;
}

/* Rests only on what all ranks have agreed. */
static inline const zs_algorithm_t *zs_algorithm_for(const zs_task_t *task, size_t whole_limit)
{
    switch (task->collective) {
    case ZS_ALLGATHER:
        return &zs_allgather;
    case ZS_REDUCE_SCATTER:
        return &zs_reduce_scatter;
    case ZS_ALLREDUCE:
        return task->bytes <= whole_limit ? &zs_allreduce_whole : &zs_allreduce_sharded;
    case ZS_BCAST:
        return &zs_bcast;
    default:
        return &zs_barrier;
    }
}

#endif
