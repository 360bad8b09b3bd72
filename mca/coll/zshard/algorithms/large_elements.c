/*
 * Allreduce and reduce-scatter of elements that do not fit a chunk, such as a whole matrix under a
 * user's operation. Every input passes by every rank, which collects one element from each in
 * private memory, and reduces those that belong to its output.
 */
#include <stdlib.h>

#include "algorithms/pipeline.h"

static bool plan(zs_pipeline_t *pipeline)
{
    const zs_task_t *task = pipeline->task;

    zs_pipeline_cut(pipeline, task->bytes, 1, ZS_CACHE_LINE);
    pipeline->scratch = malloc((size_t)task->ranks * task->reduction.element_bytes);
    return pipeline->scratch != NULL;
}

static void collect(zs_pipeline_t *pipeline, size_t round)
{
    const zs_task_t *task = pipeline->task;
    size_t element = task->reduction.element_bytes;
    size_t first = zs_task_output_start(task);
    size_t round_start = round * pipeline->piece;
    size_t end = zs_min(round_start + pipeline->piece, first + zs_task_output_bytes(task));

    for (size_t offset = zs_max(round_start, first); offset < end;) {
        size_t within = offset % element;
        size_t bytes = zs_min(element - within, end - offset);
        for (int rank = 0; rank < task->ranks; rank++) {
            char *collected = pipeline->scratch + (size_t)rank * element;
            memcpy(collected + within,
                   zs_pipeline_piece(pipeline, rank, round, offset, offset - round_start), bytes);
            pipeline->pieces[rank] = collected;
        }
        offset += bytes;
        if (within + bytes == element) {
            zs_reduce(&task->reduction, task->output, offset - element - first, pipeline->pieces,
                      task->ranks, element, false);
        }
    }
}

const zs_algorithm_t zs_large_elements = {
    .plan = plan, .stages = {zs_pipeline_send_input, collect}, .stage_count = 2};
