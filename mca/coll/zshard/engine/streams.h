/*
 * engine/ runs a call's life. This orders calls on device memory against the program's streams.
 *
 * A request whose stream is still busy at its post enters the guard as a held call, and its first
 * action that needs the stream's work is set aside until that is done. To the guard and to the other
 * ranks this is only a slow thread. The copy to a bucket is queued at once, behind the stream's
 * work and ahead of what the stream gets later.
 */
#ifndef ZS_ENGINE_STREAMS_H
#define ZS_ENGINE_STREAMS_H

#include "engine/team.h"

/* For this thread's later calls. ZS_NO_STREAM at first. */
void zs_stream_set(void *stream);
void *zs_stream_of_thread(void);

/*
 * For a call whose bytes are handed in one piece at a time: zs_marks_add() for each piece, and then
 * zs_call_post_after() in place of zs_call_post(). All zeroes is none. One thread at a time.
 */
typedef struct {
    zs_queue_t *queue;
    zs_device_error_t error; /* fails the call */
} zs_marks_t;

/*
 * Marks the work that this thread's stream has now, or without one the default stream of the
 * address's device. It does nothing for host memory, and never waits.
 */
void zs_marks_add(const zs_engine_t *engine, zs_marks_t *marks, const void *address);
/* The call also follows the marks, which are then none. In place, its post waits for none. */
void zs_call_post_after(zs_call_t *call, zs_marks_t *marks);
/* For marks that no call will follow, before the engine ends. */
void zs_marks_clear(zs_marks_t *marks);

/* The rest is for the engine. */

/* Those of the post that this thread is making, once. They are then the caller's. */
zs_marks_t zs_marks_take(void);

static inline bool zs_call_awaits_stream(const zs_call_t *call)
{
    return call->uses_device && call->awaits_stream;
}

/*
 * Sets the call's action aside. If that is a copy, the program must not yet hear of the end of
 * `writer`, if any, whose output it reads. These three need no lock to be held.
 */
void zs_streams_await(zs_call_t *call, const zs_call_t *writer);
/* Whether a call that has ended is such a writer. Its zs_call_announce() then comes later. */
bool zs_streams_delay(zs_call_t *call);
bool zs_streams_progress(zs_engine_t *engine);

#endif
