/* Allgather: each rank writes its shard once, and every other rank reads it from there. */
#include "algorithms/pipeline.h"

/* `ahead` is what this rank will read next from memory, or NULL. */
static void gather(const zs_task_t *task, const void **pieces, size_t offset, size_t piece,
                   const void *ahead)
{
    int rank = task->rank;

    do {
        size_t bytes = zs_clip(offset, piece, zs_shard_bytes(&task->shards, rank));
        if (bytes > 0 && zs_task_wants_shard(task, rank)) {
            zs_buffer_t to = zs_task_gathered(task, rank);
            if (ahead && task->streaming && zs_buffer_is_plain(to)) {
                task->streaming->stream_copy(zs_buffer_at(to, offset), pieces[rank], bytes, ahead);
                ahead = NULL;
            } else {
                zs_buffer_write(to, offset, pieces[rank], bytes, task->streaming);
            }
        }
        rank = zs_next_rank(rank, task->ranks);
    } while (rank != task->rank);
}

static void at_once(const zs_task_t *task, const void **inputs, size_t bytes)
{
    size_t shard = task->shards.largest;

    if (!zs_buffer_is_plain(task->output) || task->displacements || task->shards.starts ||
        task->repeat || task->streaming) {
        gather(task, inputs, 0, bytes, NULL);
        return;
    }
    /* The common case, in a quarter of the instructions. Its own shard is the warmest. */
    int rank = task->rank;
    do {
        if (rank != task->rank || !task->in_place) {
            zs_copy(zs_buffer_at(task->output, (size_t)(rank * task->spacing)), inputs[rank], shard,
                    NULL);
        }
        rank = zs_next_rank(rank, task->ranks);
    } while (rank != task->rank);
}

static void receive(zs_exec_t *exec, size_t round)
{
    size_t offset = round * exec->piece;
    size_t unsent = exec->begun[0];
    bool looks_ahead = unsent < exec->rounds && zs_buffer_is_plain(exec->input);

    gather(exec->task, zs_pipeline_pieces(exec, round, offset, 0), offset, exec->piece,
           looks_ahead ? zs_buffer_at(exec->input, unsent * exec->piece) : NULL);
}

static bool init(zs_exec_t *exec)
{
    static const zs_stages_t stages = {2, .run = {zs_pipeline_send_input, receive}};

    zs_pipeline_cut(exec, exec->task->shards.largest, 1, ZS_CACHE_LINE);
    return zs_pipeline_start(exec, &stages);
}

const zs_algorithm_t zs_allgather = {.at_once = at_once, ZS_PIPELINED(init)};
