#include "algorithms/stores.h"

#include <math.h>
#include <time.h>

#include "algorithms/pipe.h"

/* A trial's first lap only leaves the lines where ordinary stores do. */
enum {
    ORDINARY_LAP = ZS_PIPE_DEPTH,
    STREAMING_LAP = 2 * ZS_PIPE_DEPTH,
    TRIAL_END = 3 * ZS_PIPE_DEPTH,
    LEAST_ROUNDS = 4 * ZS_PIPE_DEPTH,
    PERIOD = 512
};

/* Readers then go to memory too, which the writer's time does not show. */
static const double LEAST_GAIN = 1.7;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void zs_stores_init(zs_stores_t *stores, const zs_memory_t *memory, zs_stores_habit_t *habit,
                    size_t rounds)
{
    *stores = (zs_stores_t){0};
    if (memory && rounds >= LEAST_ROUNDS) {
        stores->memory = memory;
        stores->habit = habit;
        stores->rounds = rounds;
        stores->trial = atomic_load_explicit(&habit->rounds_to_trial, memory_order_relaxed);
        stores->streaming =
            atomic_load_explicit(&habit->streams, memory_order_relaxed) ? memory : NULL;
    }
}

/* How far the trial has come, or TRIAL_END. One that would not fit is left to the next call. */
static size_t phase_of(const zs_stores_t *stores, size_t round)
{
    return round >= stores->trial && stores->trial + TRIAL_END <= stores->rounds
               ? round - stores->trial
               : TRIAL_END;
}

void zs_stores_begin(zs_stores_t *stores, size_t round)
{
    size_t phase = phase_of(stores, round);

    if (phase == 0) {
        stores->streaming = NULL;
        stores->ordinary_seconds = stores->streaming_seconds = INFINITY;
    } else if (phase == STREAMING_LAP) {
        stores->streaming = stores->memory;
    }
    if (phase >= ORDINARY_LAP && phase < TRIAL_END) {
        stores->started_at = now();
    }
}

void zs_stores_end(zs_stores_t *stores, size_t round)
{
    size_t phase = phase_of(stores, round);

    if (stores->streaming) {
        stores->streaming->stream_fence();
    }
    if (phase >= ORDINARY_LAP && phase < TRIAL_END) {
        double *least = stores->streaming ? &stores->streaming_seconds : &stores->ordinary_seconds;
        double seconds = now() - stores->started_at;
        *least = seconds < *least ? seconds : *least;
    }
    if (phase == TRIAL_END - 1) {
        bool streams = stores->ordinary_seconds > LEAST_GAIN * stores->streaming_seconds;
        atomic_store_explicit(&stores->habit->streams, streams, memory_order_relaxed);
        stores->streaming = streams ? stores->memory : NULL;
        stores->trial += PERIOD;
    }
    if (round + 1 == stores->rounds) {
        atomic_store_explicit(&stores->habit->rounds_to_trial,
                              stores->trial - zs_min(stores->trial, stores->rounds),
                              memory_order_relaxed);
    }
}
