/* Measures the latency, overhead and bandwidth by which zshard chooses algorithms across hosts. */
#ifndef ZS_BENCH_TUNE_NETWORK_H
#define ZS_BENCH_TUNE_NETWORK_H

#include "options.h"
#include "tuning_file.h"

enum { NET_LATENCY, NET_OVERHEAD, NET_BANDWIDTH, NET_SETTINGS };

/* Hosts are numbered by their lowest ranks. */
typedef struct {
    int hosts, host, local_rank, local_ranks;
} placement_t;

/* Collective. */
placement_t placement_find(void);

/*
 * Collective. CALL has its buffers. The parameters keep the values, so that others are measured
 * with them. Returns, on rank 0, the number of wrong elements.
 */
long long tune_network(const options_t *options, const call_t *call, placement_t placement,
                       setting_t settings[static NET_SETTINGS]);

#endif
