/* The engine's counters, as MPI_T performance variables. */
#include "component/component.h"

#include <stdio.h>

#include "opal/mca/base/mca_base_pvar.h"

static int read_counter(const mca_base_pvar_t *variable, void *value, void *object)
{
    zs_counter_t counter = (zs_counter_t)(uintptr_t)variable->ctx;

    (void)object;
    *(unsigned long long *)value =
        zs_process_engine ? zs_engine_counter(zs_process_engine, counter) : 0;
    return OMPI_SUCCESS;
}

static bool add(int counter, const char *name, const char *help)
{
    int class =
        counter >= ZS_COUNT_BUCKET_MEMORY ? MCA_BASE_PVAR_CLASS_LEVEL : MCA_BASE_PVAR_CLASS_COUNTER;

    return mca_base_component_pvar_register(
               &mca_coll_zshard_component.collm_version, name, help, OPAL_INFO_LVL_4, class,
               MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
               MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read_counter, NULL,
               NULL, (void *)(uintptr_t)counter) >= 0;
}

static bool add_for(zs_collective_t collective, int first, const char *what, const char *help)
{
    char name[32];

    (void)snprintf(name, sizeof name, "%s_%s", zs_collectives[collective].name, what);
    return add(first + (int)collective, name, help);
}

int zs_counters_register(void)
{
    bool added =
        add(ZS_COUNT_REPEATED_GATHERS, "repeated_gathers", "Gathers that repeated a pending one") &&
        add(ZS_COUNT_UNWRITTEN_BYTES, "unwritten_bytes",
            "Bytes that repeats did not write again") &&
        add(ZS_COUNT_SHORT_BCASTS, "short_bcasts", "Broadcasts shorter than a receiver expected") &&
        add(ZS_COUNT_BUCKETS, "buckets", "Posts that got a bucket") &&
        add(ZS_COUNT_BUCKET_OVERFLOWS, "bucket_overflows", "Posts that got no bucket") &&
        add(ZS_COUNT_FED_POSTS, "fed_posts",
            "Posts that met all ranks, and did not fill their bucket") &&
        add(ZS_COUNT_SWAPPED_CALLS, "swapped_calls",
            "Calls in which two ranks passed their chunks back and forth") &&
        add(ZS_COUNT_BUCKET_MEMORY, "bucket_memory", "Bytes now mapped for buckets") &&
        add(ZS_COUNT_DEVICE_CALLS, "device_calls", "Calls whose data stayed on the devices") &&
        add(ZS_COUNT_STAGED_CALLS, "staged_calls",
            "Calls on device memory whose data passed the host") &&
        add(ZS_COUNT_DEVICE_MEMORY, "device_memory", "Bytes now allocated on devices");

    for (int collective = 0; added && collective < ZS_COLLECTIVE_COUNT; collective++) {
        added = add_for(collective, ZS_COUNT_CALLS, "calls", "Calls served, in all forms") &&
                add_for(collective, ZS_COUNT_BYTES, "bytes", "Bytes of those calls' whole tensors");
    }
    return added ? OMPI_SUCCESS : OMPI_ERROR;
}
