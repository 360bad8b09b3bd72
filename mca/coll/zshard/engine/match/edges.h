/* An agreement's packets, on the edges of the radix pattern. */
#ifndef ZS_ENGINE_MATCH_EDGES_H
#define ZS_ENGINE_MATCH_EDGES_H

#include "engine/match/agreement.h"

static inline const zs_hosts_t *zs_agreement_hosts(const zs_agreement_t *agreement)
{
    return agreement->team->terms.hosts;
}

static inline char *zs_packet_data(const zs_packet_t *packet)
{
    return zs_summary_data(zs_summary_in(packet));
}

static inline size_t zs_packet_data_bytes(const zs_packet_t *packet)
{
    return packet->envelope->bytes - sizeof(zs_summary_t);
}

/* `bytes` of its data. Only a packet's first send changes it. */
void zs_edge_send(zs_agreement_t *agreement, zs_flow_t *flow, int edge, zs_packet_t *packet,
                  size_t bytes);
/* These two lose the team if a link has failed. */
bool zs_edge_has_arrived(zs_agreement_t *agreement, int edge, zs_packet_t *const *place);
bool zs_edges_have_arrived(zs_agreement_t *agreement, int first, int count);

#endif
