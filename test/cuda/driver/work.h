/* Queued work, which runs only when a call needs its result, and then in a seeded order. */
#ifndef ZS_TEST_CUDA_DRIVER_WORK_H
#define ZS_TEST_CUDA_DRIVER_WORK_H

#include <pthread.h>

#include "test/cuda/driver/driver.h"

typedef enum {
    ZS_QUEUE_LEGACY,     /* stream 0 */
    ZS_QUEUE_PER_THREAD, /* blocks as the next does */
    ZS_QUEUE_BLOCKING,   /* takes turns with stream 0 */
    ZS_QUEUE_NON_BLOCKING
} zs_queue_kind_t;

typedef struct zs_work zs_work_t;

/* The work of a stream, which may outlive it. Queues are used again, but never freed. */
typedef struct zs_queue {
    struct zs_queue *next;
    CUcontext context;
    zs_queue_kind_t kind;
    pthread_t thread;
    bool open;
    int refusals;
    zs_work_t *head, *tail;
} zs_queue_t;

/* A queue's work up to a serial number of the process. Zeroes mark no work. */
typedef struct {
    zs_queue_t *queue;
    uint64_t serial;
} zs_mark_t;

/* Returns false if the work cannot end yet, to be called again. */
typedef bool zs_attempt_fn(CUcontext context, void *arguments);

zs_queue_t *zs_queue_open(CUcontext context, zs_queue_kind_t kind);
/* The legacy queue of a context, or the calling thread's own. */
zs_queue_t *zs_default_queue(CUcontext context, zs_queue_kind_t kind);
void zs_close_queues_of(CUcontext context);
/* From streams.c: the queue behind a handle, if it can take work. */
CUresult zs_stream_queue(CUstream stream, zs_queue_t **queue);
CUresult zs_hold_stream(CUstream stream);
void zs_release_holds(void);

/* Returns `bytes` bytes for the caller to fill with the arguments. `attempt` may be NULL. */
void *zs_submit(zs_queue_t *queue, zs_attempt_fn *attempt, size_t bytes);
void zs_submit_wait(zs_queue_t *queue, zs_mark_t awaited);
zs_mark_t zs_end_of(zs_queue_t *queue);
bool zs_is_reached(zs_mark_t mark);

/* Runs all that the mark depends on and can run now, and nothing else. */
bool zs_advance_to(zs_mark_t mark);
void zs_wait_for(zs_mark_t mark);
/* How many queries are to be told that new work is not done. */
int zs_draw_refusals(void);
/* Whether the mark is reached, after any refusals have been used up. */
bool zs_query(zs_mark_t mark, int *refusals);
/* What a wait for a stream waits for: stream 0 takes in the blocking streams. */
zs_mark_t zs_horizon_of(zs_queue_t *queue);

/* These return the context's status afterwards. */
CUresult zs_synchronise_queue(zs_queue_t *queue);
CUresult zs_synchronise_context(CUcontext context);

#endif
