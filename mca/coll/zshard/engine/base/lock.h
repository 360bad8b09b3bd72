/*
 * Its locks cost nothing unless threads may call MPI at once. They nest in this order: team, guard,
 * engine, arena. None is held while Open MPI or a user's code runs.
 */
#ifndef ZS_ENGINE_BASE_LOCK_H
#define ZS_ENGINE_BASE_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The process's, and never cleared. */
extern __attribute__((visibility("hidden"))) atomic_bool zs_threads_are_allowed;

static inline bool zs_has_threads(void)
{
    return atomic_load_explicit(&zs_threads_are_allowed, memory_order_relaxed);
}

static inline void zs_allow_threads(void)
{
    atomic_store_explicit(&zs_threads_are_allowed, true, memory_order_relaxed);
}

typedef struct {
    pthread_mutex_t mutex;
} zs_lock_t;

static inline void zs_lock_init(zs_lock_t *lock)
{
    pthread_mutex_init(&lock->mutex, NULL);
}

static inline void zs_lock_destroy(zs_lock_t *lock)
{
    pthread_mutex_destroy(&lock->mutex);
}

static inline void zs_lock(zs_lock_t *lock)
{
    if (zs_has_threads()) {
        pthread_mutex_lock(&lock->mutex);
    }
}

static inline void zs_unlock(zs_lock_t *lock)
{
    if (zs_has_threads()) {
        pthread_mutex_unlock(&lock->mutex);
    }
}

/* Returns the new value. */
static inline uint64_t zs_add_among(bool has_threads, _Atomic uint64_t *value, uint64_t amount)
{
    if (has_threads) {
        return atomic_fetch_add_explicit(value, amount, memory_order_relaxed) + amount;
    }
    amount += atomic_load_explicit(value, memory_order_relaxed);
    atomic_store_explicit(value, amount, memory_order_relaxed);
    return amount;
}

static inline uint64_t zs_add(_Atomic uint64_t *value, uint64_t amount)
{
    return zs_add_among(zs_has_threads(), value, amount);
}

/* Takes a line back from its readers ahead of time. */
static inline void zs_prefetch_to_write(const void *line)
{
#if defined(__x86_64__)
    /* The builtin needs -mprfchw to emit this, though every x86-64 CPU accepts it. */
    __asm__ volatile("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Tells the CPU that this is a polling loop. */
static inline void zs_pause(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

#endif
