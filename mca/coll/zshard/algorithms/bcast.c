/* Broadcast: the root writes once, and every receiver reads as much of that as it has room for. */
#include "algorithms/pipeline.h"

static void take(const zs_task_t *task, const void *piece, size_t offset, size_t bytes)
{
    if (task->rank != task->root) {
        zs_buffer_write(task->output, offset, piece, zs_clip(offset, bytes, task->bytes),
                        task->streaming);
    }
}

static void at_once(const zs_task_t *task, const void **inputs, size_t bytes)
{
    take(task, inputs[task->root], 0, bytes);
}

static void receive(zs_exec_t *exec, size_t round)
{
    const zs_task_t *task = exec->task;
    size_t offset = round * exec->piece;

    take(task, zs_pipeline_piece(exec, task->root, round, offset, 0), offset,
         zs_clip(offset, exec->piece, exec->bytes));
}

static bool init(zs_exec_t *exec)
{
    static const zs_stages_t stages = {2, .run = {zs_pipeline_send_input, receive}};

    zs_pipeline_cut(exec, exec->bytes, 1, ZS_CACHE_LINE);
    return zs_pipeline_start(exec, &stages);
}

const zs_algorithm_t zs_bcast = {.at_once = at_once, ZS_PIPELINED(init)};
