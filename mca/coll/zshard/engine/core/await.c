/* A wait that sleeps while nothing moves. */
#include <sched.h>

#include "engine/base/clock.h"
#include "engine/core/engine.h"
#include "engine/state/process.h"

/* Open MPI polls some of its transports only every eighth time. */
enum { POLLS_PER_LOOK = 16 };

/* A nap overshoots by about 50 us, which is then a small part of the wait. */
static const double SPIN = 500e-6;
/* Open MPI does not say whether its own messages move, and a long one takes many turns. */
static const double LONGEST_BLIND_NAP = 100e-6;

static bool poll_runtime(const zs_engine_t *engine, const zs_wait_t *wait)
{
    for (int i = 0; i < POLLS_PER_LOOK; i++) {
        if (wait->is_over(wait->subject)) {
            return true;
        }
        engine->runtime.progress();
    }
    return wait->is_over(wait->subject);
}

void zs_engine_await(zs_engine_t *engine, const zs_wait_t *wait)
{
    if (wait->seconds <= 0 || wait->is_over(wait->subject)) {
        return;
    }
    double moved_at = zs_precise_now();
    double deadline = moved_at + wait->seconds;
    unsigned seen = atomic_load_explicit(&engine->moves, memory_order_relaxed);

    while (!poll_runtime(engine, wait)) {
        double now = zs_precise_now();
        unsigned moves = atomic_load_explicit(&engine->moves, memory_order_relaxed);
        if (now >= deadline) {
            return;
        }
        if (moves != seen) {
            seen = moves;
            moved_at = now;
        } else if (now - moved_at > SPIN) {
            double nap =
                zs_nap_after(now - moved_at, wait->is_call ? ZS_LONGEST_NAP : LONGEST_BLIND_NAP);
            struct timespec span = zs_timespec_of(nap < deadline - now ? nap : deadline - now);
            nanosleep(&span, NULL);
        } else if (engine->crowded && !engine->settings.runtime_yields) {
            sched_yield();
        }
    }
}
