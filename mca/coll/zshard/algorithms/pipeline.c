/* Runs an algorithm's stages round by round, as far as the other ranks allow. */
#include "algorithms/pipeline.h"

#include <stdlib.h>

#define GAVE_UP SIZE_MAX

enum {
    LEAST_BYTES_PER_RANK = 256,
    /* A short call is cut finer than a chunk so that its stages overlap, but not too fine. */
    WANTED_ROUNDS = 8
};

size_t zs_pipe_chunk_bytes(size_t wanted, int ranks)
{
    return zs_round_up(zs_max(wanted, (size_t)ranks * LEAST_BYTES_PER_RANK), ZS_LINE_PAIR);
}

size_t zs_pipe_bytes(size_t chunk_bytes)
{
    return sizeof(zs_pipe_t) + ZS_PIPE_DEPTH * chunk_bytes;
}

void zs_pipe_reset(zs_pipe_t *pipe, size_t chunk_bytes)
{
    for (int stage = 0; stage < ZS_MAX_STAGES; stage++) {
        atomic_store_explicit(&pipe->finished[stage].rounds, 0, memory_order_relaxed);
    }
    atomic_store_explicit(&pipe->has_digest, false, memory_order_relaxed);
    atomic_store_explicit(&pipe->device_step, 0, memory_order_relaxed);
    pipe->chunk_bytes = chunk_bytes;
}

void zs_pipeline_cut(zs_pipeline_t *pipeline, size_t length, int per_chunk, size_t unit)
{
    size_t most = pipeline->chunk_bytes / (size_t)per_chunk / unit * unit;
    size_t wanted = zs_max(length / WANTED_ROUNDS, pipeline->least_round / (size_t)per_chunk + 1);

    pipeline->piece = zs_min(most, zs_max(unit, wanted / unit * unit));
    pipeline->rounds = zs_divide_up(length, pipeline->piece);
}

void zs_pipeline_send_input(zs_pipeline_t *pipeline, size_t round)
{
    const zs_task_t *task = pipeline->task;
    size_t offset = round * pipeline->piece;

    zs_pipeline_read(pipeline, pipeline->input, offset,
                     zs_pipeline_chunk(pipeline, task->rank, round),
                     zs_clip(offset, pipeline->piece, zs_task_input_bytes(task, task->rank)));
}

static void announce(zs_pipeline_t *pipeline, int stage, size_t rounds)
{
    pipeline->mine[stage] = rounds;
    atomic_store_explicit(&pipeline->pipes[pipeline->local_rank]->finished[stage].rounds, rounds,
                          memory_order_release);
}

static bool elements_fit(const zs_pipeline_t *pipeline)
{
    const zs_task_t *task = pipeline->task;
    size_t per_chunk = pipeline->algorithm == &zs_allreduce_whole ? 1 : (size_t)task->ranks;

    return !zs_task_reduces(task) ||
           task->reduction.element_bytes <= pipeline->chunk_bytes / per_chunk;
}

void zs_pipeline_prepare(zs_pipeline_t *pipeline, size_t chunk_bytes, size_t depth)
{
    memset(pipeline->begun, 0, sizeof pipeline->begun);
    memset(pipeline->mine, 0, sizeof pipeline->mine);
    memset(pipeline->everyone, 0, sizeof pipeline->everyone);
    pipeline->broken = false;
    pipeline->laggard = -1;
    pipeline->rounds = 0;
    pipeline->chunk_bytes = chunk_bytes;
    pipeline->depth = depth;
    zs_stores_init(&pipeline->stores, NULL, NULL, 0);
}

size_t zs_pipeline_host_chunk_bytes(const zs_pipeline_t *pipeline)
{
    size_t chunk_bytes = SIZE_MAX;

    for (int local_rank = 0; local_rank < pipeline->local_size; local_rank++) {
        const zs_pipe_t *pipe = pipeline->pipes[local_rank];
        chunk_bytes = zs_min(chunk_bytes, pipe ? pipe->chunk_bytes : 0);
    }
    return chunk_bytes;
}

bool zs_pipeline_start(zs_pipeline_t *pipeline, size_t chunk_bytes, const zs_memory_t *memory,
                       zs_stores_habit_t *habit)
{
    const zs_task_t *task = pipeline->task;

    zs_pipeline_prepare(pipeline, chunk_bytes, ZS_PIPE_DEPTH);
    pipeline->memory = memory;
    if (!elements_fit(pipeline)) {
        pipeline->algorithm = &zs_large_elements;
    } else if (task->ranks == 2 && pipeline->pipes[0]->offers_swap &&
               pipeline->pipes[1]->offers_swap) {
        pipeline->algorithm = &zs_swap;
        memory = NULL;
    }
    if (!pipeline->algorithm->plan(pipeline)) {
        return false;
    }
    zs_stores_init(&pipeline->stores, zs_buffer_is_plain(pipeline->input) ? memory : NULL, habit,
                   pipeline->rounds);
    if (pipeline->wholes[task->rank] || zs_task_input_bytes(task, task->rank) == 0) {
        pipeline->begun[0] = pipeline->rounds;
        announce(pipeline, 0, pipeline->rounds);
    }
    return true;
}

/* Reads the other ranks' counters only when what is known of them is not enough. */
static bool all_have_finished(zs_pipeline_t *pipeline, int stage, size_t rounds)
{
    size_t least = SIZE_MAX;

    if (pipeline->mine[stage] < rounds) {
        return false;
    }
    if (pipeline->everyone[stage] >= rounds) {
        return true;
    }
    for (int local_rank = zs_next_rank(pipeline->local_rank, pipeline->local_size); local_rank != pipeline->local_rank;
         local_rank = zs_next_rank(local_rank, pipeline->local_size)) {
        /* Pairs with announce(): that rank's reads and writes of any chunk so far are over. */
        size_t theirs = atomic_load_explicit(&pipeline->pipes[local_rank]->finished[stage].rounds,
                                             memory_order_acquire);
        pipeline->broken |= theirs == GAVE_UP;
        if (theirs < rounds || pipeline->broken) {
            pipeline->laggard = local_rank;
            return false;
        }
        least = zs_min(least, theirs);
    }
    pipeline->everyone[stage] = least;
    return true;
}

static bool may_run(zs_pipeline_t *pipeline, int stage, int last)
{
    size_t round = pipeline->begun[stage];

    if (round == pipeline->rounds || round - pipeline->mine[stage] == pipeline->depth ||
        (stage > 0 && !all_have_finished(pipeline, stage - 1, round + 1))) {
        return false;
    }
    /* An earlier stage writes a chunk, which the ring's previous lap must have left. A swap's last
     * stage writes only the chunk that it reads. */
    if (stage != last && round >= pipeline->depth &&
        !all_have_finished(pipeline, last, round - pipeline->depth + 1)) {
        return false;
    }
    return !pipeline->algorithm->is_ready || pipeline->algorithm->is_ready(pipeline, stage, round);
}

static void finish_round(zs_pipeline_t *pipeline, int stage)
{
    if (pipeline->algorithm->conclude) {
        pipeline->algorithm->conclude(pipeline, stage, pipeline->mine[stage]);
    }
    announce(pipeline, stage, pipeline->mine[stage] + 1);
}

static void begin_round(zs_pipeline_t *pipeline, int stage)
{
    size_t round = pipeline->begun[stage]++;

    pipeline->queued_on = pipeline->device;
    bool chooses_stores = stage == 0 && pipeline->stores.memory;
    if (chooses_stores) {
        zs_stores_begin(&pipeline->stores, round);
    }
    pipeline->algorithm->stages[stage](pipeline, round);
    if (chooses_stores) {
        zs_stores_end(&pipeline->stores, round);
    }
    zs_queue_t *queue = pipeline->queued_on;
    if (!queue && round == pipeline->mine[stage]) {
        finish_round(pipeline, stage);
        return;
    }
    pipeline->unfinished[stage][round % ZS_MOST_DEPTH].queue = queue;
    pipeline->unfinished[stage][round % ZS_MOST_DEPTH].mark =
        queue ? queue->memory->mark(queue) : 0;
}

static bool may_finish(const zs_pipeline_t *pipeline, int stage)
{
    size_t round = pipeline->mine[stage];

    if (round == pipeline->begun[stage]) {
        return false;
    }
    zs_queue_t *queue = pipeline->unfinished[stage][round % ZS_MOST_DEPTH].queue;
    return !queue || queue->memory->has_passed(
                         queue, pipeline->unfinished[stage][round % ZS_MOST_DEPTH].mark);
}

zs_pipeline_state_t zs_pipeline_step(zs_pipeline_t *pipeline)
{
    int last = pipeline->algorithm->stage_count - 1;
    zs_pipeline_state_t state = ZS_PIPELINE_WAITING;

    for (bool moved = true; moved && !pipeline->broken;) {
        moved = false;
        for (int stage = 0; stage <= last; stage++) {
            if (may_run(pipeline, stage, last)) {
                begin_round(pipeline, stage);
                moved = true;
            }
            if (may_finish(pipeline, stage)) {
                finish_round(pipeline, stage);
                moved = true;
            }
        }
        state = moved ? ZS_PIPELINE_MOVED : state;
    }
    if (pipeline->broken) {
        zs_pipeline_give_up(pipeline);
        return ZS_PIPELINE_BROKEN;
    }
    return pipeline->mine[last] == pipeline->rounds ? ZS_PIPELINE_DONE : state;
}

void zs_pipeline_give_up(zs_pipeline_t *pipeline)
{
    pipeline->broken = true;
    for (int stage = 0; stage < ZS_MAX_STAGES; stage++) {
        announce(pipeline, stage, GAVE_UP);
    }
}

void zs_pipeline_cleanup(zs_pipeline_t *pipeline)
{
    free(pipeline->scratch);
    pipeline->scratch = NULL;
}
