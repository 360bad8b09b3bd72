/* The counters, and the report that prints them. */
#include <inttypes.h>

#include "engine/devices.h"
#include "engine/message.h"
#include "engine/process.h"

const char *zs_collective_name(zs_collective_t collective)
{
    static const char *const names[ZS_COLLECTIVE_COUNT] = {"allgather", "reduce_scatter",
                                                           "allreduce", "bcast", "barrier"};

    return names[collective];
}

uint64_t zs_engine_counter(const zs_engine_t *engine, zs_counter_t counter)
{
    if (counter == ZS_COUNT_DEVICE_MEMORY) {
        return zs_devices_bytes(engine);
    }
    return counter == ZS_COUNT_BUCKET_MEMORY ? engine->buckets.mapped : engine->counters[counter];
}

void zs_engine_report(const zs_engine_t *engine)
{
    const _Atomic uint64_t *counters = engine->counters;
    zs_text_t text = {0};

    for (int collective = 0; collective < ZS_COLLECTIVE_COUNT; collective++) {
        if (counters[ZS_COUNT_CALLS + collective] > 0) {
            zs_text_add(&text, "zshard: %s calls=%" PRIu64 " bytes=%" PRIu64 "\n",
                        zs_collective_name(collective), counters[ZS_COUNT_CALLS + collective],
                        counters[ZS_COUNT_BYTES + collective]);
        }
    }
    zs_text_add(&text,
                "zshard: repaired repeated_gathers=%" PRIu64 " unwritten_bytes=%" PRIu64
                " short_bcasts=%" PRIu64 "\n",
                counters[ZS_COUNT_REPEATED_GATHERS], counters[ZS_COUNT_UNWRITTEN_BYTES],
                counters[ZS_COUNT_SHORT_BCASTS]);
    zs_text_add(&text, "zshard: buckets taken=%" PRIu64 " overflows=%" PRIu64 "\n",
                counters[ZS_COUNT_BUCKETS], counters[ZS_COUNT_BUCKET_OVERFLOWS]);
    if (counters[ZS_COUNT_DEVICE_CALLS] + counters[ZS_COUNT_STAGED_CALLS] > 0) {
        zs_text_add(&text, "zshard: cuda device_calls=%" PRIu64 " staged_calls=%" PRIu64 "\n",
                    counters[ZS_COUNT_DEVICE_CALLS], counters[ZS_COUNT_STAGED_CALLS]);
    }
    engine->runtime.print(text.bytes);
}
