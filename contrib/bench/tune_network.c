/*
 * Everything is timed through collectives, so that it passes zshard's own endpoints. MPI's
 * point-to-point layer may use another transport, or other interfaces.
 */
#include "tune_network.h"

#include "measure.h"
#include "variables.h"

#include <math.h>
#include <stdlib.h>

enum {
    /* zshard can let so many hosts send straight to each other, with so many calls at once. */
    DIRECT_HOSTS = 16,
    CALLS_IN_FLIGHT = 16,
    BURST = 8,
    /* A transfer grows from this size until it lasts so many steps, whose error is then small. */
    LEAST_BYTES = 1 << 20,
    STEPS_IN_A_TRANSFER = 200
};

static const char *const names[NET_SETTINGS] = {
    "coll_zshard_net_latency", "coll_zshard_net_overhead", "coll_zshard_net_bandwidth"};

typedef struct {
    const options_t *options;
    placement_t placement;
    call_t call;
    long long wrong;
} probe_t;

placement_t placement_find(void)
{
    placement_t placement = {0};
    MPI_Comm host, firsts;

    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &placement.local_rank);
    MPI_Comm_size(host, &placement.local_ranks);
    MPI_Comm_split(MPI_COMM_WORLD, placement.local_rank == 0 ? 0 : MPI_UNDEFINED, 0, &firsts);
    if (firsts != MPI_COMM_NULL) {
        MPI_Comm_rank(firsts, &placement.host);
        MPI_Comm_size(firsts, &placement.hosts);
        MPI_Comm_free(&firsts);
    }
    MPI_Bcast(&placement.host, 1, MPI_INT, 0, host);
    MPI_Bcast(&placement.hosts, 1, MPI_INT, 0, host);
    MPI_Comm_free(&host);
    return placement;
}

/* Of COUNT hosts that are spread evenly from the first to the last, as across a cluster's racks. */
static bool is_on_one_of(int count, placement_t placement)
{
    for (int i = 0; i < count; i++) {
        if (placement.host == i * (placement.hosts - 1) / (count - 1)) {
            return true;
        }
    }
    return false;
}

/* Rank 0 must be a member. Returns IS_MEMBER, and those must free the call's communicator. */
static bool join(call_t *call, bool is_member)
{
    MPI_Comm_split(MPI_COMM_WORLD, is_member ? 0 : MPI_UNDEFINED, 0, &call->comm);
    if (is_member) {
        MPI_Comm_rank(call->comm, &call->rank);
        MPI_Comm_size(call->comm, &call->ranks);
    }
    return is_member;
}

/* Seconds for all the calls in flight, on every member. */
static double time_call(probe_t *probe, size_t bytes, int in_flight)
{
    call_t *call = &probe->call;
    sampling_t sampling = probe->options->sampling;

    sampling.burst = bytes < LEAST_BYTES ? BURST : 1;
    call->in_flight = in_flight;
    call_resize(call, bytes);

    result_t result = measure(call, &sampling);
    probe->wrong += result.wrong;
    MPI_Bcast(&result.seconds, 1, MPI_DOUBLE, 0, call->comm);
    if (call->rank == 0) {
        printf("  %s of %s on %d ranks, %d in flight, us: %.2f\n",
               collective_names[call->collective], size_text(bytes).text, call->ranks, in_flight,
               result.seconds * in_flight * 1e6);
        fflush(stdout);
    }
    return fmax(result.seconds * in_flight, MPI_Wtick());
}

/* One step of one message each way. The calls wait for each other, so none hides a latency. */
static double measure_step(probe_t *probe)
{
    double seconds = 0;

    probe->call.collective = ALLREDUCE;
    probe->call.form = FORM_BLOCKING;
    if (join(&probe->call, probe->placement.local_rank == 0 && is_on_one_of(2, probe->placement))) {
        seconds = time_call(probe, sizeof(float), 1);
        MPI_Comm_free(&probe->call.comm);
    }
    MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return seconds;
}

/* Further calls in flight add messages and no steps. More hosts share out a call's own cost. */
static double measure_overhead(probe_t *probe)
{
    int hosts = probe->placement.hosts < DIRECT_HOSTS ? probe->placement.hosts : DIRECT_HOSTS;

    probe->call.collective = ALLREDUCE;
    probe->call.form = FORM_NONBLOCKING;
    probe->call.polls = true;
    if (!join(&probe->call,
              probe->placement.local_rank == 0 && is_on_one_of(hosts, probe->placement))) {
        return 0;
    }
    double one = time_call(probe, sizeof(float), 1);
    double all = time_call(probe, sizeof(float), CALLS_IN_FLIGHT);
    MPI_Comm_free(&probe->call.comm);

    /* Where noise hides the difference, the whole time is a bound. */
    double each = all > one ? (all - one) / (CALLS_IN_FLIGHT - 1) : all / CALLS_IN_FLIGHT;
    return each / (hosts - 1);
}

/* A gather between all the ranks of two hosts, since each may have an interface of its own. */
static double measure_bandwidth(probe_t *probe, double step)
{
    call_t *call = &probe->call;
    size_t bytes = LEAST_BYTES;

    call->collective = ALLGATHER;
    call->form = FORM_BLOCKING;
    if (!join(call, is_on_one_of(2, probe->placement))) {
        return 0;
    }
    double seconds = time_call(probe, bytes, 1);
    while (seconds < STEPS_IN_A_TRANSFER * step && 4 * bytes <= probe->options->max_bytes) {
        bytes *= 4;
        seconds = time_call(probe, bytes, 1);
    }
    MPI_Comm_free(&call->comm);

    double own_share = (double)probe->placement.local_ranks / call->ranks;
    double sent = (double)call_bytes(call) * fmax(own_share, 1 - own_share);
    return sent / fmax(seconds - step, seconds / 2);
}

static const char *why_not(const options_t *options, placement_t placement)
{
    if (placement.hosts == 1) {
        return "it only applies to several hosts";
    }
    return options->max_bytes < LEAST_BYTES ? "--max-bytes is too small to measure the network"
                                            : NULL;
}

long long tune_network(const options_t *options, const call_t *call, placement_t placement,
                       setting_t settings[static NET_SETTINGS])
{
    probe_t probe = {.options = options, .placement = placement, .call = *call};
    double values[NET_SETTINGS];

    for (int i = 0; i < NET_SETTINGS; i++) {
        settings[i] = (setting_t){.name = names[i], .why_unset = why_not(options, placement)};
    }
    if (settings[0].why_unset) {
        return 0;
    }
    char *latency_as_set = variable_read(names[NET_LATENCY]);
    char *overhead_as_set = variable_read(names[NET_OVERHEAD]);

    /* Where steps are dear and messages free, every host sends straight to every other. */
    variable_write(names[NET_LATENCY], "1ms");
    variable_write(names[NET_OVERHEAD], "1ns");
    double step = measure_step(&probe);
    values[NET_OVERHEAD] = fmin(measure_overhead(&probe), step / 2);
    values[NET_LATENCY] = step - values[NET_OVERHEAD];
    variable_write(names[NET_LATENCY], latency_as_set);
    variable_write(names[NET_OVERHEAD], overhead_as_set);
    free(overhead_as_set);
    free(latency_as_set);
    values[NET_BANDWIDTH] = measure_bandwidth(&probe, step);

    MPI_Bcast(values, NET_SETTINGS, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    for (int i = 0; i < NET_SETTINGS; i++) {
        settings[i].value = i == NET_BANDWIDTH ? bandwidth_text(values[i]) : time_text(values[i]);
        variable_write(names[i], settings[i].value.text);
    }
    return probe.wrong;
}
