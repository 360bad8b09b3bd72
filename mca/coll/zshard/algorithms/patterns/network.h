/* algorithms/ moves a collective's data. This is the model of the network between hosts. */
#ifndef ZS_ALGORITHMS_PATTERNS_NETWORK_H
#define ZS_ALGORITHMS_PATTERNS_NETWORK_H

/* All three are positive. Only their ratios decide anything. */
typedef struct {
    double latency;   /* seconds from a send to its arrival */
    double overhead;  /* seconds that each message takes of its sender */
    double bandwidth; /* a host's, in bytes a second each way */
} zs_network_t;

/* 400 Gbit/s through a few switches. */
#define ZS_DEFAULT_NETWORK ((zs_network_t){2.5e-6, 0.25e-6, 50e9})

static inline zs_network_t zs_network_slower(zs_network_t a, zs_network_t b)
{
    return (zs_network_t){a.latency > b.latency ? a.latency : b.latency,
                          a.overhead > b.overhead ? a.overhead : b.overhead,
                          a.bandwidth < b.bandwidth ? a.bandwidth : b.bandwidth};
}

static inline double zs_network_seconds(const zs_network_t *network, double steps, double messages,
                                        double bytes)
{
    return steps * network->latency + messages * network->overhead + bytes / network->bandwidth;
}

#endif
