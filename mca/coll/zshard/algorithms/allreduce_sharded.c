/*
 * Allreduce in two steps: each rank reduces one slice of a round, and the others read the result.
 * A rank reads less than two tensors from other cores, however many ranks there are. The result
 * goes to the rank's own slice of its chunk, which holds nothing that another rank needs.
 */
#include "algorithms/pipeline.h"

/* One round's part of the tensor. */
typedef struct {
    size_t offset, bytes, slice;
} span_t;

/* The last round is shorter, and is shared out evenly too. */
static span_t span_of(const zs_pipeline_t *pipeline, size_t round)
{
    const zs_task_t *task = pipeline->task;
    size_t ranks = (size_t)task->ranks;
    size_t offset = round * ranks * pipeline->piece;
    size_t bytes = zs_clip(offset, ranks * pipeline->piece, task->bytes);
    size_t unit = zs_cut_unit(task->reduction.element_bytes);

    return (span_t){offset, bytes, zs_round_up(zs_divide_up(bytes, ranks), unit)};
}

static size_t slice_start(span_t span, int rank)
{
    return zs_min((size_t)rank * span.slice, span.bytes);
}

static size_t slice_bytes(span_t span, int rank)
{
    return slice_start(span, rank + 1) - slice_start(span, rank);
}

static bool plan(zs_pipeline_t *pipeline)
{
    const zs_task_t *task = pipeline->task;
    size_t unit = zs_cut_unit(task->reduction.element_bytes);

    zs_pipeline_cut(pipeline, zs_round_up(zs_divide_up(task->bytes, (size_t)task->ranks), unit),
                    task->ranks, unit);
    return true;
}

static void send(zs_pipeline_t *pipeline, size_t round)
{
    const zs_task_t *task = pipeline->task;
    char *chunk = zs_pipeline_chunk(pipeline, task->rank, round);
    span_t span = span_of(pipeline, round);
    size_t after = slice_start(span, task->rank + 1);
    size_t before = pipeline->own_input ? slice_start(span, task->rank) : after;

    zs_pipeline_read(pipeline, pipeline->input, span.offset, chunk, before);
    zs_pipeline_read(pipeline, pipeline->input, span.offset + after, chunk + after,
                     span.bytes - after);
}

static void reduce(zs_pipeline_t *pipeline, size_t round)
{
    const zs_task_t *task = pipeline->task;
    span_t span = span_of(pipeline, round);
    size_t start = slice_start(span, task->rank);

    zs_reduce(&task->reduction, zs_buffer_of(zs_pipeline_chunk(pipeline, task->rank, round)), start,
              zs_pipeline_pieces(pipeline, round, span.offset + start, start), task->ranks,
              slice_bytes(span, task->rank), false);
}

static void gather(zs_pipeline_t *pipeline, size_t round)
{
    const zs_task_t *task = pipeline->task;
    span_t span = span_of(pipeline, round);
    int rank = task->rank;

    do {
        size_t start = slice_start(span, rank);
        zs_buffer_write(task->output, span.offset + start,
                        zs_pipeline_chunk(pipeline, rank, round) + start, slice_bytes(span, rank),
                        task->streaming);
        rank = zs_next_rank(rank, task->ranks);
    } while (rank != task->rank);
}

const zs_algorithm_t zs_allreduce_sharded = {
    .plan = plan, .stages = {send, reduce, gather}, .stage_count = 3};
