#include "engine/core/handoff.h"

#include <sched.h>

_Thread_local bool zs_is_progress_thread;

void zs_handoff_expect(zs_engine_t *engine)
{
    zs_thread_t *thread = engine->thread;

    if (++thread->requests > 0) {
        pthread_mutex_lock(&thread->lock);
        thread->posts++;
        pthread_mutex_unlock(&thread->lock);
        pthread_cond_signal(&thread->wake);
    }
}

void zs_handoff_complete(zs_call_t *call)
{
    zs_engine_t *engine = call->team->engine;
    zs_thread_t *thread = engine->thread;

    thread->requests--;
    if (zs_may_enter_runtime(engine)) {
        engine->runtime.complete(call);
        return;
    }
    pthread_mutex_lock(&thread->lock);
    zs_list_append(&thread->ended, &call->link);
    thread->has_ended_calls = true;
    pthread_mutex_unlock(&thread->lock);
}

static void complete_ended(zs_engine_t *engine)
{
    zs_thread_t *thread = engine->thread;
    zs_list_t ended;

    zs_list_init(&ended);
    pthread_mutex_lock(&thread->lock);
    zs_list_splice(&ended, &thread->ended);
    thread->has_ended_calls = false;
    pthread_mutex_unlock(&thread->lock);
    for (zs_list_t *link; (link = zs_list_pop(&ended));) {
        engine->runtime.complete(ZS_CONTAINER(link, zs_call_t, link));
    }
}

bool zs_handoff_relieve(zs_engine_t *engine, bool moved)
{
    zs_thread_t *thread = engine->thread;

    atomic_store_explicit(&thread->program_polls, true, memory_order_relaxed);
    atomic_fetch_sub_explicit(&thread->pollers, 1, memory_order_relaxed);
    if (atomic_load_explicit(&thread->has_ended_calls, memory_order_relaxed)) {
        complete_ended(engine);
        return true;
    }
    /* On a shared core, the thread could not otherwise let go of its call for a time slice. */
    if (!moved && atomic_load_explicit(&thread->is_working, memory_order_relaxed)) {
        sched_yield();
    }
    return moved;
}
