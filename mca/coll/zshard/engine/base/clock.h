/*
 * Nothing can wake a process when a peer writes to shared memory, so whoever waits without spinning
 * takes naps, each a small part of the time already waited.
 */
#ifndef ZS_ENGINE_BASE_CLOCK_H
#define ZS_ENGINE_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define ZS_SHORTEST_NAP 20e-6
#define ZS_LONGEST_NAP 1e-3

static inline double zs_nap_after(double idle, double longest)
{
    double nap = idle / 16;

    if (nap < ZS_SHORTEST_NAP) {
        return ZS_SHORTEST_NAP;
    }
    return nap < longest ? nap : longest;
}

static inline double zs_read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

/* Real seconds, for waits that no progress ends. All else goes by the runtime's clock. */
static inline double zs_now(void)
{
    return zs_read_clock(CLOCK_MONOTONIC_COARSE);
}

static inline double zs_precise_now(void)
{
    return zs_read_clock(CLOCK_MONOTONIC);
}

static inline struct timespec zs_timespec_of(double seconds)
{
    time_t whole = (time_t)seconds;

    return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

/* A clock of a few nanoseconds' cost, alike on all of a host's cores. */
static inline uint64_t zs_ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#else
    return (uint64_t)(zs_read_clock(CLOCK_MONOTONIC) * 1e9);
#endif
}

#endif
