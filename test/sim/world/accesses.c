/*
 * Stands in for ThreadSanitizer's runtime, so that code compiled with -fsanitize=thread reports
 * each access to caches.c. This file must be compiled without. Ranks are coroutines of one thread,
 * so plain operations serve for the atomic ones. A hook that is missing here fails the link.
 * Prefetches and non-temporal stores are not reported; host.c makes the latter ordinary.
 */
#include "test/sim/world/caches.h"
#include "test/sim/world/world.h"

void __tsan_init(void)
{
}

void __tsan_func_entry(void *caller)
{
    (void)caller;
}

void __tsan_func_exit(void)
{
}

void __tsan_read_range(void *address, size_t bytes)
{
    zs_sim_cache_access(address, bytes, false);
}

void __tsan_write_range(void *address, size_t bytes)
{
    zs_sim_cache_access(address, bytes, true);
}

#define PLAIN(bytes)                                                                               \
    void __tsan_read##bytes(void *address)                                                         \
    {                                                                                              \
        zs_sim_cache_access(address, bytes, false);                                                \
    }                                                                                              \
    void __tsan_write##bytes(void *address)                                                        \
    {                                                                                              \
        zs_sim_cache_access(address, bytes, true);                                                 \
    }

PLAIN(1)
PLAIN(2)
PLAIN(4)
PLAIN(8)
PLAIN(16)

/* Other cores run while a rank spins. Otherwise only the last to come would end a small path. */
static void load(const volatile void *address, size_t bytes)
{
    static const volatile void *last;

    if (address == last) {
        zs_sim_yield();
    }
    last = zs_sim_cache_access(address, bytes, false) ? address : NULL;
}

#define UPDATE(bits, name, result)                                                                 \
    uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t *word, uint##bits##_t value,        \
                                                int order)                                         \
    {                                                                                              \
        uint##bits##_t old = *word;                                                                \
                                                                                                   \
        (void)order;                                                                               \
        zs_sim_cache_access(word, sizeof *word, true);                                             \
        *word = (result);                                                                          \
        return old;                                                                                \
    }

#define COMPARE(bits, name)                                                                        \
    bool __tsan_atomic##bits##_##name(uint##bits##_t *word, uint##bits##_t *expected,              \
                                      uint##bits##_t value, int order, int order_on_failure)       \
    {                                                                                              \
        uint##bits##_t wanted = *expected;                                                         \
                                                                                                   \
        (void)order_on_failure;                                                                    \
        *expected = __tsan_atomic##bits##_exchange(word, *word == wanted ? value : *word, order);  \
        return *expected == wanted;                                                                \
    }

#define ATOMIC(bits)                                                                               \
    UPDATE(bits, exchange, value)                                                                  \
    UPDATE(bits, fetch_add, old + value)                                                           \
    UPDATE(bits, fetch_sub, old - value)                                                           \
    UPDATE(bits, fetch_or, old | value)                                                            \
    UPDATE(bits, fetch_and, (old & value))                                                         \
    COMPARE(bits, compare_exchange_strong)                                                         \
    COMPARE(bits, compare_exchange_weak)                                                           \
    void __tsan_atomic##bits##_store(uint##bits##_t *word, uint##bits##_t value, int order)        \
    {                                                                                              \
        __tsan_atomic##bits##_exchange(word, value, order);                                        \
    }                                                                                              \
    uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t *word, int order)               \
    {                                                                                              \
        (void)order;                                                                               \
        load(word, sizeof *word);                                                                  \
        return *word;                                                                              \
    }

ATOMIC(8)
ATOMIC(32)
ATOMIC(64)

#define COPY(name)                                                                                 \
    void *__real_##name(void *to, const void *from, size_t bytes);                                 \
    void *__wrap_##name(void *to, const void *from, size_t bytes)                                  \
    {                                                                                              \
        zs_sim_cache_access(from, bytes, false);                                                   \
        zs_sim_cache_access(to, bytes, true);                                                      \
        return __real_##name(to, from, bytes);                                                     \
    }

COPY(memcpy)
COPY(memmove)

void *__real_memset(void *to, int byte, size_t bytes);

void *__wrap_memset(void *to, int byte, size_t bytes)
{
    zs_sim_cache_access(to, bytes, true);
    return __real_memset(to, byte, bytes);
}

int __real_memcmp(const void *left, const void *right, size_t bytes);

int __wrap_memcmp(const void *left, const void *right, size_t bytes)
{
    zs_sim_cache_access(left, bytes, false);
    zs_sim_cache_access(right, bytes, false);
    return __real_memcmp(left, right, bytes);
}
