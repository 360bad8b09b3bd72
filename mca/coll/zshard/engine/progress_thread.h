/*
 * engine/ runs a call's life. The progress thread advances requests while the program is outside
 * MPI. To the engine it is one more thread that polls.
 *
 * Unless the runtime is thread-safe, the thread is confined: it makes no wire-up, runs no user's
 * operation, and leaves the calls that it ends for the program's next progress to complete. It
 * still looks up processes, which PMIx allows at any thread level.
 */
#ifndef ZS_ENGINE_PROGRESS_THREAD_H
#define ZS_ENGINE_PROGRESS_THREAD_H

#include "engine/team.h"

/* These need an engine that has a thread. */
bool zs_progress_thread_is_caller(void);
/* A request has been posted, and is or will be passed to zs_progress_thread_complete(). */
void zs_progress_thread_expect(zs_engine_t *engine);
/* Stands in for the runtime's `complete`. */
void zs_progress_thread_complete(zs_call_t *call);
/* After progress by one of the program's threads. Returns whether that, or this, did anything. */
bool zs_progress_thread_relieve(zs_engine_t *engine, bool moved);
/* Comes before each of those, when the progress begins. */
void zs_progress_thread_stand_by(zs_engine_t *engine);
/* For the thread itself: a team's wire-up needs the runtime's progress. */
void zs_progress_thread_await_wireup(zs_engine_t *engine);
bool zs_progress_thread_confines_caller(const zs_engine_t *engine);
void zs_progress_thread_destroy(zs_engine_t *engine);

static inline bool zs_may_enter_runtime(const zs_engine_t *engine)
{
    return !engine->thread || !zs_progress_thread_confines_caller(engine);
}

#endif
