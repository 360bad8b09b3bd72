/* engine/ runs a call's life. This is what all of a process's teams share. */
#ifndef ZS_ENGINE_PROCESS_H
#define ZS_ENGINE_PROCESS_H

#include "engine/arena.h"
#include "engine/engine.h"

struct zs_engine {
    zs_settings_t settings; /* with nothing left ZS_AUTO */
    zs_runtime_t runtime;
    zs_tl_t *tl;
    zs_topology_t topology;
    bool crowded; /* ranks outnumber cores */

    zs_arena_t boards;  /* each team's slots and reserve */
    zs_arena_t staging; /* pipes, and modest inputs: one segment, which peers map at contact */
    zs_arena_t buckets;

    zs_lock_t lock;       /* over the two lists */
    zs_list_t teams;      /* all */
    zs_list_t busy_teams; /* those that need progress, less any that a thread is advancing */
    atomic_size_t busy_count;
    atomic_uint polls;
    _Atomic double next_trim;

    _Atomic uint64_t counters[ZS_COUNTERS];
    atomic_bool warned_of_overflow, warned_of_short_bcast;
};

static inline void zs_count(zs_engine_t *engine, int counter, uint64_t amount)
{
    _Atomic uint64_t *value = &engine->counters[counter];

    if (engine->settings.threads) {
        atomic_fetch_add_explicit(value, amount, memory_order_relaxed);
    } else {
        atomic_store_explicit(value, atomic_load_explicit(value, memory_order_relaxed) + amount,
                              memory_order_relaxed);
    }
}

/* Seconds, monotonic and coarse. */
double zs_now(void);

#endif
