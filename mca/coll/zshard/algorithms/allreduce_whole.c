/* Allreduce in one step: every rank reduces the whole tensor. For small tensors, or two ranks. */
#include "algorithms/pipeline.h"

static void direct(const zs_task_t *task, const void **inputs, size_t bytes)
{
    zs_reduce(&task->reduction, task->output, 0, inputs, task->ranks, bytes, task->streaming);
}

static bool plan(zs_pipeline_t *pipeline)
{
    zs_pipeline_cut(pipeline, pipeline->bytes, 1,
                    zs_cut_unit(pipeline->task->reduction.element_bytes));
    return true;
}

static void reduce(zs_pipeline_t *pipeline, size_t round)
{
    const zs_task_t *task = pipeline->task;
    size_t offset = round * pipeline->piece;

    zs_reduce(&task->reduction, task->output, offset,
              zs_pipeline_pieces(pipeline, round, offset, 0), task->ranks,
              zs_clip(offset, pipeline->piece, task->bytes), task->streaming);
}

const zs_algorithm_t zs_allreduce_whole = {
    .direct = direct, .plan = plan, .stages = {zs_pipeline_send_input, reduce}, .stage_count = 2};
