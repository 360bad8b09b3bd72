/* Broadcast: the root writes once, and every receiver reads as much of that as it has room for. */
#include "algorithms/pipeline.h"

static void take(const zs_task_t *task, const void *piece, size_t offset, size_t bytes)
{
    if (task->rank != task->root) {
        zs_buffer_write(task->output, offset, piece, zs_clip(offset, bytes, task->bytes),
                        task->streaming);
    }
}

static void direct(const zs_task_t *task, const void **inputs, size_t bytes)
{
    take(task, inputs[task->root], 0, bytes);
}

static bool plan(zs_pipeline_t *pipeline)
{
    zs_pipeline_cut(pipeline, pipeline->bytes, 1, ZS_CACHE_LINE);
    return true;
}

static void receive(zs_pipeline_t *pipeline, size_t round)
{
    const zs_task_t *task = pipeline->task;
    size_t offset = round * pipeline->piece;

    take(task, zs_pipeline_piece(pipeline, task->root, round, offset, 0), offset,
         zs_clip(offset, pipeline->piece, pipeline->bytes));
}

const zs_algorithm_t zs_bcast = {
    .direct = direct, .plan = plan, .stages = {zs_pipeline_send_input, receive}, .stage_count = 2};
