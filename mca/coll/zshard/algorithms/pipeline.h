/*
 * algorithms/ moves a collective's data. In a pipeline each rank writes chunks to its own pipe, a
 * ring in shared memory, and reads the other ranks' pipes. A round passes through the algorithm's
 * stages; a stage may start a round once every rank has finished that round's previous stage.
 *
 * Two ranks may write each other's chunks too: see swap.c.
 *
 * If the call stays on the devices, so do the chunks, and only the pipe's counts are on the host.
 * A stage that leaves work in a device's queue is finished when that work is.
 */
#ifndef ZS_ALGORITHMS_PIPELINE_H
#define ZS_ALGORITHMS_PIPELINE_H

#include <stdatomic.h>

#include "algorithms/algorithm.h"
#include "algorithms/stores.h"

/* Two lines apart, because CPUs fetch lines in pairs. */
enum {
    ZS_LINE_PAIR = 2 * ZS_CACHE_LINE,
    ZS_PIPE_DEPTH = 4,
    ZS_MOST_DEPTH = 8,
    /* The least of any pipe. With the control block, it keeps a team of up to 48 ranks under 128 KiB. */
    ZS_RESERVE_CHUNK = 12 << 10
};

/* Only its owner writes a pipe, but for the chunks of a swap. */
typedef struct {
    struct {
        _Alignas(ZS_LINE_PAIR) atomic_size_t rounds;
    } finished[ZS_MAX_STAGES];
    _Alignas(ZS_LINE_PAIR) size_t chunk_bytes;
    bool offers_swap; /* set with each header that names the pipe */
    /* The input's digest, if a rank that repeats a gather needs it. */
    atomic_bool has_digest;
    zs_digest_t digest;
    /* The engine's, while the ranks find out whether they can stay on their devices. */
    atomic_int device_step;
    uint64_t device_offer[5];
    _Alignas(ZS_LINE_PAIR) char chunks[];
} zs_pipe_t;

typedef enum {
    ZS_PIPELINE_WAITING, /* nothing could be done */
    ZS_PIPELINE_MOVED,
    ZS_PIPELINE_DONE,
    ZS_PIPELINE_BROKEN /* some rank gave up */
} zs_pipeline_state_t;

struct zs_pipeline {
    /* Given by the caller. The arrays have an entry a local rank, and `pieces` one more. */
    int local_rank, local_size; /* among the host's ranks. On one host, a local rank is a rank. */
    const zs_task_t *task;
    const zs_algorithm_t *algorithm;
    size_t bytes;       /* the tensor's true size */
    zs_buffer_t input;  /* the task's, or a private copy of it */
    zs_queue_t *device; /* set if chunks and wholes lie on devices */
    size_t least_round; /* in bytes, where a chunk has room for them */
    zs_pipe_t **pipes;
    char **chunks;
    const char **wholes;   /* inputs that lie whole in shared memory, and so bypass the pipe */
    const char *own_input; /* where this rank reads its own; NULL if only in its pipe */
    const void **pieces;   /* scratch */
    char *scratch;         /* NULL; an algorithm may put memory from malloc here */

    const zs_memory_t *memory;
    void *context;      /* the algorithm's */
    size_t depth;       /* a power of two */
    size_t chunk_bytes; /* that every pipe has room for, `depth` times */
    size_t piece;       /* what one round moves: the algorithm says of what */
    size_t rounds;
    size_t begun[ZS_MAX_STAGES];    /* rounds begun here */
    size_t mine[ZS_MAX_STAGES];     /* rounds finished here */
    size_t everyone[ZS_MAX_STAGES]; /* rounds known to be finished on all other ranks */
    int laggard;                    /* the rank that a step last found behind */
    bool broken;
    zs_stores_t stores;    /* of the first stage */
    zs_queue_t *queued_on; /* where the running stage has left work */
    struct {
        zs_queue_t *queue;
        uint64_t mark;
    } unfinished[ZS_MAX_STAGES][ZS_MOST_DEPTH];
};

/* The least chunk with which every algorithm works, rounded up from `wanted`. */
size_t zs_pipe_chunk_bytes(size_t wanted, int ranks);
size_t zs_pipe_bytes(size_t chunk_bytes);
void zs_pipe_reset(zs_pipe_t *pipe, size_t chunk_bytes);

/* The least that any local rank's pipe has. */
size_t zs_pipeline_host_chunk_bytes(const zs_pipeline_t *pipeline);
/* False without memory; the caller then gives up. */
bool zs_pipeline_start(zs_pipeline_t *pipeline, size_t chunk_bytes, const zs_memory_t *memory,
                       zs_stores_habit_t *habit);
/* Does all that can be done without waiting. */
zs_pipeline_state_t zs_pipeline_step(zs_pipeline_t *pipeline);
/* Makes the pipeline end as broken on every rank that still needs this one. */
void zs_pipeline_give_up(zs_pipeline_t *pipeline);
void zs_pipeline_cleanup(zs_pipeline_t *pipeline);

/* For algorithms. */

/* Starts the counts, with no rounds planned. */
void zs_pipeline_prepare(zs_pipeline_t *pipeline, size_t chunk_bytes, size_t depth);
/* Plans to move `length` bytes in whole units, where a chunk holds `per_chunk` pieces. */
void zs_pipeline_cut(zs_pipeline_t *pipeline, size_t length, int per_chunk, size_t unit);
/* The first stage of algorithms in which all ranks read all of an input, a piece a round. */
zs_stage_fn zs_pipeline_send_input;

/* Puts bytes in this rank's chunk, by the end of the stage. A stage reads only one buffer. */
static inline void zs_pipeline_read(zs_pipeline_t *pipeline, zs_buffer_t from, size_t offset,
                                    char *to, size_t bytes)
{
    if (from.queue) {
        from.queue->memory->start_read(from, offset, to, bytes);
        pipeline->queued_on = from.queue;
    } else {
        zs_buffer_read(from, offset, to, bytes, pipeline->stores.streaming);
    }
}

/* From a chunk or a whole input to a chunk. */
static inline void zs_pipeline_copy(const zs_pipeline_t *pipeline, char *to, const void *from,
                                    size_t bytes)
{
    zs_buffer_write((zs_buffer_t){(uintptr_t)to, NULL, pipeline->device}, 0, from, bytes, NULL);
}

static inline char *zs_pipeline_chunk(const zs_pipeline_t *pipeline, int rank, size_t round)
{
    return pipeline->chunks[rank] + (round & (pipeline->depth - 1)) * pipeline->chunk_bytes;
}

/* The bytes at `offset` of a rank's input, which that rank puts at `position` of its chunk. */
static inline const char *zs_pipeline_piece(const zs_pipeline_t *pipeline, int rank, size_t round,
                                            size_t offset, size_t position)
{
    const char *whole = rank == pipeline->task->rank ? pipeline->own_input : pipeline->wholes[rank];

    if (whole) {
        return whole + offset;
    }
    return zs_pipeline_chunk(pipeline, rank, round) + position;
}

/* The same piece of every rank's input. */
static inline const void **zs_pipeline_pieces(zs_pipeline_t *pipeline, size_t round, size_t offset,
                                              size_t position)
{
    for (int rank = 0; rank < pipeline->task->ranks; rank++) {
        pipeline->pieces[rank] = zs_pipeline_piece(pipeline, rank, round, offset, position);
    }
    return pipeline->pieces;
}

#endif
