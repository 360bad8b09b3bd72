#include "engine/match/edges.h"

#include "engine/net/loss.h"
#include "engine/net/outbox.h"

void zs_edge_send(zs_agreement_t *agreement, zs_flow_t *flow, int edge, zs_packet_t *packet,
                  size_t bytes)
{
    zs_team_t *team = agreement->team;
    zs_packet_kind_t kind = agreement->may_be_left ? ZS_PACKET_AUDIT : ZS_PACKET_UP;

    if (flow != &agreement->up) {
        kind = flow == &agreement->tree ? ZS_PACKET_TREE : ZS_PACKET_DOWN;
    }
    packet->receiver =
        flow->sent != packet ? zs_agreement_hosts(agreement)->radix->edges[edge].host : ZS_NOBODY;
    if (flow->sent != packet) {
        *packet->envelope = (zs_envelope_t){.team = team->key,
                                            .id = agreement->id,
                                            .bytes = (uint32_t)(sizeof(zs_summary_t) + bytes),
                                            .host = zs_agreement_hosts(agreement)->own,
                                            .kind = kind};
        packet->next = flow->sent;
        flow->sent = zs_packet_hold(packet);
    }
    if (!zs_outbox_add(team->engine, &team->contacts[edge], packet)) {
        zs_team_lose(team, team->rank, "out of memory");
    }
}

static bool has_left(const zs_agreement_t *agreement, int host)
{
    for (int i = 0; i < agreement->left_count; i++) {
        if (agreement->left[i] == host) {
            return true;
        }
    }
    return false;
}

bool zs_agreement_has_sent(zs_agreement_t *agreement, const zs_flow_t *flow)
{
    const zs_hosts_t *hosts = zs_agreement_hosts(agreement);
    bool has_sent = true;

    for (const zs_packet_t *packet = flow->sent; packet; packet = packet->next) {
        const zs_link_t *lost = packet->lost;
        has_sent &= atomic_load_explicit(&packet->unsent, memory_order_relaxed) == 0 ||
                    has_left(agreement, packet->receiver);
        for (int edge = 0; lost && edge < hosts->radix->edge_count; edge++) {
            if (agreement->team->contacts[edge].link == lost) {
                zs_team_lose_link(agreement->team,
                                  zs_hosts_rank(hosts, hosts->radix->edges[edge].host, 0), lost);
            }
        }
    }
    return has_sent;
}

static bool is_target(const zs_radix_t *radix, const zs_level_t *level, int host)
{
    int edge = level->targets;

    while (edge < level->targets + level->target_count && radix->edges[edge].host != host) {
        edge++;
    }
    return edge < level->targets + level->target_count;
}

/* A source that does not hear from this host waits until its packet has been fetched. */
bool zs_agreement_may_be_left(zs_agreement_t *agreement)
{
    const zs_radix_t *radix = zs_agreement_hosts(agreement)->radix;
    const zs_level_t *last = &radix->levels[radix->level_count - 1];
    bool may = agreement->own.flags & ZS_SUMMARY_LEFT && agreement->up.has_sent &&
               agreement->up.levels == radix->level_count - 1;

    for (int i = 0, edge = last->sources; may && i < last->source_count; i++, edge++) {
        may = i == last->own_source || agreement->arrived[edge] ||
              is_target(radix, last, radix->edges[edge].host);
    }
    return may && zs_agreement_has_sent(agreement, &agreement->up);
}

/* A host that has finished also fails its link, so its last packets must be looked for first. */
bool zs_edge_has_arrived(zs_agreement_t *agreement, int edge, zs_packet_t *const *place)
{
    const zs_hosts_t *hosts = zs_agreement_hosts(agreement);
    zs_team_t *team = agreement->team;
    const zs_link_t *link = team->contacts[edge].link;

    if (*place || !link) {
        return true;
    }
    agreement->awaited = hosts->radix->edges[edge].host;
    /* While the tree may still bring all, a host that has ended its session is no loss. */
    const struct zs_tally *tally = &team->engine->tallies[team->contacts[edge].process];
    if (zs_link_failure(link) && !agreement->is_audit &&
        !(agreement->is_in_tree && tally->lets_go)) {
        zs_inbox_fill(team->engine);
        zs_agreement_receive(agreement);
        if (!*place) {
            zs_team_lose_link(team, zs_hosts_rank(hosts, agreement->awaited, 0), link);
        }
    }
    return false;
}

bool zs_edges_have_arrived(zs_agreement_t *agreement, int first, int count)
{
    bool all = true;

    for (int edge = first + count - 1; edge >= first; edge--) {
        all &= zs_edge_has_arrived(agreement, edge, &agreement->arrived[edge]);
    }
    return all;
}
