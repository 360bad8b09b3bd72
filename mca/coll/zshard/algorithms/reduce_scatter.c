/*
 * Reduce-scatter: a chunk holds a piece of every shard, and each rank reduces the pieces of its own
 * in one pass. A rank writes and reads one tensor, however many ranks there are.
 *
 * In place, round r writes output bytes that lay at or before round r of some shard, and so have
 * already been sent.
 */
#include "algorithms/pipeline.h"

static void direct(const zs_task_t *task, const void **inputs, size_t bytes)
{
    size_t start = zs_shard_start(&task->shards, task->rank);

    (void)bytes;
    for (int rank = 0; rank < task->ranks; rank++) {
        inputs[rank] = (const char *)inputs[rank] + start;
    }
    zs_reduce(&task->reduction, task->output, 0, inputs, task->ranks,
              zs_shard_bytes(&task->shards, task->rank), task->streaming);
}

static bool plan(zs_pipeline_t *pipeline)
{
    const zs_task_t *task = pipeline->task;

    zs_pipeline_cut(pipeline, task->shards.largest, task->ranks,
                    zs_cut_unit(task->reduction.element_bytes));
    return true;
}

static void send(zs_pipeline_t *pipeline, size_t round)
{
    const zs_task_t *task = pipeline->task;
    char *chunk = zs_pipeline_chunk(pipeline, task->rank, round);
    size_t offset = round * pipeline->piece;

    for (int rank = 0; rank < task->ranks; rank++) {
        if (rank != task->rank || !pipeline->own_input) {
            zs_pipeline_read(pipeline, pipeline->input,
                             zs_shard_start(&task->shards, rank) + offset,
                             chunk + (size_t)rank * pipeline->piece,
                             zs_clip(offset, pipeline->piece, zs_shard_bytes(&task->shards, rank)));
        }
    }
}

static void reduce(zs_pipeline_t *pipeline, size_t round)
{
    const zs_task_t *task = pipeline->task;
    size_t offset = round * pipeline->piece;
    const void **pieces =
        zs_pipeline_pieces(pipeline, round, zs_shard_start(&task->shards, task->rank) + offset,
                           (size_t)task->rank * pipeline->piece);

    zs_reduce(&task->reduction, task->output, offset, pieces, task->ranks,
              zs_clip(offset, pipeline->piece, zs_shard_bytes(&task->shards, task->rank)),
              task->streaming);
}

const zs_algorithm_t zs_reduce_scatter = {
    .direct = direct, .plan = plan, .stages = {send, reduce}, .stage_count = 2};
