#include "algorithms/stores.h"

#include <math.h>
#include <time.h>

#include "algorithms/pipeline.h"

/* A trial begins each period. Its first lap only leaves the lines where ordinary stores do. */
enum {
    ORDINARY_LAP = ZS_PIPE_DEPTH,
    STREAMING_LAP = 2 * ZS_PIPE_DEPTH,
    TRIAL_END = 3 * ZS_PIPE_DEPTH,
    LEAST_ROUNDS = 2 * TRIAL_END,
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

void zs_stores_init(zs_stores_t *stores, const zs_memory_t *memory, size_t rounds)
{
    *stores = (zs_stores_t){.memory = rounds >= LEAST_ROUNDS ? memory : NULL};
}

void zs_stores_begin(zs_stores_t *stores, size_t round)
{
    size_t phase = round % PERIOD;

    if (phase == 0) {
        stores->streaming = NULL;
        stores->ordinary_seconds = stores->streaming_seconds = INFINITY;
    } else if (phase == STREAMING_LAP) {
        stores->streaming = stores->memory;
    } else if (phase == TRIAL_END &&
               stores->ordinary_seconds <= LEAST_GAIN * stores->streaming_seconds) {
        stores->streaming = NULL;
    }
    if (phase >= ORDINARY_LAP && phase < TRIAL_END) {
        stores->started_at = now();
    }
}

void zs_stores_end(zs_stores_t *stores, size_t round)
{
    size_t phase = round % PERIOD;

    if (stores->streaming) {
        stores->streaming->stream_fence();
    }
    if (phase >= ORDINARY_LAP && phase < TRIAL_END) {
        double *least = stores->streaming ? &stores->streaming_seconds : &stores->ordinary_seconds;
        double seconds = now() - stores->started_at;
        *least = seconds < *least ? seconds : *least;
    }
}
