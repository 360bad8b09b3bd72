/* The engine's counters, as MPI_T performance variables. */
#include "component/ompi/parameters.h"

#include <stdio.h>

#include "opal/mca/base/mca_base_pvar.h"

#include "engine/log/report.h"

typedef struct {
    int counter;
    const char *name, *help;
} counter_t;

static const counter_t counters[] = {
    {ZS_COUNT_REPEATED_GATHERS, "repeated_gathers", "Gathers that repeated a pending one"},
    {ZS_COUNT_UNWRITTEN_BYTES, "unwritten_bytes", "Bytes that repeats did not write again"},
    {ZS_COUNT_SHORT_BCASTS, "short_bcasts", "Broadcasts shorter than a receiver expected"},
    {ZS_COUNT_BUCKETS, "buckets", "Posts that got a bucket"},
    {ZS_COUNT_BUCKET_OVERFLOWS, "bucket_overflows", "Posts that got no bucket"},
    {ZS_COUNT_FED_POSTS, "fed_posts", "Posts that met all ranks, and did not fill their bucket"},
    {ZS_COUNT_SWAPPED_CALLS, "swapped_calls",
     "Calls in which two ranks passed their chunks back and forth"},
    {ZS_COUNT_REPLAYED_CALLS, "replayed_calls", "Calls that began with an earlier call's plan"},
    {ZS_COUNT_BUCKET_MEMORY, "bucket_memory", "Bytes now mapped for buckets"},
    {ZS_COUNT_DEVICE_CALLS, "device_calls", "Calls whose data stayed on the devices"},
    {ZS_COUNT_STAGED_CALLS, "staged_calls", "Calls on device memory whose data passed the host"},
    {ZS_COUNT_NCCL_CALLS, "nccl_calls", "Calls whose data NCCL moved"},
    {ZS_COUNT_DEVICE_MEMORY, "device_memory", "Bytes now allocated on devices"},
    {ZS_COUNT_STRAGGLER_RANK, "straggler_rank",
     "The rank of the job that keeps the others waiting, or all ones for none"},
    {ZS_COUNT_STRAGGLER_PERCENT, "straggler_percent",
     "The percentage of calls in which it came last"},
    {ZS_COUNT_STRAGGLER_WAITING, "straggler_waiting",
     "Microseconds that another rank waited for it"},
    {0}};

static const counter_t of_each_collective[] = {
    {ZS_COUNT_CALLS, "calls", "Calls served, in all forms"},
    {ZS_COUNT_BYTES, "bytes", "Bytes of those calls' whole tensors"},
    {ZS_COUNT_WAITING, "waiting", "Microseconds that those calls waited for other ranks to come"},
    {ZS_COUNT_MOVING, "moving", "Their other microseconds, from post to end"},
    {0}};

static int read_counter(const mca_base_pvar_t *variable, void *value, void *object)
{
    zs_counter_t counter = (zs_counter_t)(uintptr_t)variable->ctx;

    (void)object;
    *(unsigned long long *)value = zs_process_engine ? zs_engine_counter(zs_process_engine, counter)
                                   : counter == ZS_COUNT_STRAGGLER_RANK ? UINT64_MAX
                                                                        : 0;
    return OMPI_SUCCESS;
}

static bool add(const mca_base_component_t *component, int counter, const char *name,
                const char *help)
{
    int class =
        counter >= ZS_COUNT_BUCKET_MEMORY ? MCA_BASE_PVAR_CLASS_LEVEL : MCA_BASE_PVAR_CLASS_COUNTER;

    return mca_base_component_pvar_register(
               component, name, help, OPAL_INFO_LVL_4, class, MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG,
               NULL, MCA_BASE_VAR_BIND_NO_OBJECT,
               MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read_counter, NULL,
               NULL, (void *)(uintptr_t)counter) >= 0;
}

int zs_counters_register(const mca_base_component_t *component)
{
    bool added = true;

    for (const counter_t *row = counters; added && row->name; row++) {
        added = add(component, row->counter, row->name, row->help);
    }
    for (int collective = 0; collective < ZS_COUNTED_COLLECTIVES; collective++) {
        for (const counter_t *row = of_each_collective; added && row->name; row++) {
            char name[32];
            (void)snprintf(name, sizeof name, "%s_%s", zs_collectives[collective].name, row->name);
            added = add(component, row->counter + collective, name, row->help);
        }
    }
    return added ? OMPI_SUCCESS : OMPI_ERROR;
}
