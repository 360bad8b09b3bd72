/* The steps of an agreement's flows. Every length from the wire is checked before it is used. */
#include "algorithms/across/routed.h"
#include "engine/match/edges.h"
#include "engine/match/join.h"

/* What this host holds before a level, going up. */
static zs_span_t slots_before(const zs_hosts_t *hosts, int level)
{
    return level > 0 ? hosts->radix->levels[level - 1].slots : (zs_span_t){0, hosts->count};
}

static zs_packet_t *slice_routed(const zs_agreement_t *agreement, const zs_packet_t *held,
                                 zs_span_t slots)
{
    const zs_hosts_t *hosts = zs_agreement_hosts(agreement);
    const zs_summary_t *head = zs_summary_in(held);
    zs_packet_t *packet = zs_agreement_packet(
        agreement, head,
        zs_routed_slice(hosts, slots, zs_packet_data(held), head->data_bytes, NULL));

    if (packet) {
        zs_routed_slice(hosts, slots, zs_packet_data(held), head->data_bytes,
                        zs_packet_data(packet));
    }
    return packet;
}

static zs_packet_t *slice(zs_agreement_t *agreement, const zs_carried_t *carried,
                          const zs_flow_t *flow, zs_span_t slots)
{
    if (zs_task_exchanges(agreement->task)) {
        return slice_routed(agreement, flow->held, slots);
    }
    const zs_hosts_t *hosts = zs_agreement_hosts(agreement);
    zs_packet_t *packet = zs_agreement_summary(agreement, zs_summary_in(flow->held),
                                               (zs_span_t){0, hosts->count}, slots);

    if (packet) {
        zs_carried_slice(carried, zs_packet_data(packet), slots, zs_packet_data(flow->held),
                         slots_before(hosts, flow->levels));
    }
    return packet;
}

static size_t bytes_to_send(const zs_carried_t *carried, const zs_packet_t *packet)
{
    const char *data = zs_packet_data(packet);
    size_t bytes = zs_summary_in(packet)->data_bytes;
    size_t least = carried ? zs_carried_least_bytes(carried, bytes) : bytes;

    return least < bytes && data[least] == 0 &&
                   memcmp(data + least, data + least + 1, bytes - least - 1) == 0
               ? least
               : bytes;
}

/* Targets share one packet, unless some may leave and their sends must be told apart. */
static zs_packet_t *whole_for_one(const zs_agreement_t *agreement, zs_packet_t *held)
{
    const zs_traits_t *traits = zs_task_traits(agreement->task);
    const zs_summary_t *head = zs_summary_in(held);

    if (!traits->has_root || traits->root_size_wins || head->signature.bytes > ZS_SLOT_PAYLOAD ||
        head->status != ZS_OK) {
        return zs_packet_hold(held);
    }
    zs_packet_t *copy = zs_agreement_packet(agreement, head, head->data_bytes);

    if (copy) {
        memcpy(zs_packet_data(copy), zs_packet_data(held), head->data_bytes);
    }
    return copy;
}

/* Sends what a flow holds to the next level's targets, and keeps only this host's slots of it. */
static bool send_up(zs_agreement_t *agreement, zs_flow_t *flow)
{
    const zs_radix_t *radix = zs_agreement_hosts(agreement)->radix;
    const zs_level_t *level = &radix->levels[flow->levels];
    zs_carried_t carried;
    bool carries = zs_agreement_carries(agreement, zs_summary_in(flow->held), &carried);
    bool is_sharded =
        carries ? carried.is_sharded : zs_agreement_routes(agreement, zs_summary_in(flow->held));

    zs_summary_t *head = zs_summary_in(flow->held);

    if (flow == &agreement->up) {
        head->flags = (head->flags & ~ZS_SUMMARY_LEFT) | (agreement->own.flags & ZS_SUMMARY_LEFT);
    }
    for (int edge = level->targets; edge < level->targets + level->target_count; edge++) {
        zs_packet_t *packet = is_sharded ? slice(agreement, &carried, flow, radix->edges[edge].span)
                                         : whole_for_one(agreement, flow->held);
        if (!packet) {
            return false;
        }
        zs_edge_send(agreement, flow, edge, packet,
                     bytes_to_send(carries ? &carried : NULL, packet));
        zs_packet_release(packet);
    }
    if (is_sharded) {
        zs_packet_t *own = slice(agreement, &carried, flow, level->slots);
        zs_packet_release(flow->held);
        flow->held = own;
    }
    return flow->held != NULL;
}

static bool may_go_on(const zs_agreement_t *agreement, const zs_flow_t *flow)
{
    return flow->levels < zs_agreement_hosts(agreement)->radix->level_count &&
           !agreement->team->loss.is_claimed;
}

static zs_step_t end_step(const zs_agreement_t *agreement, const zs_flow_t *flow, int levels_before)
{
    if (flow->levels == zs_agreement_hosts(agreement)->radix->level_count) {
        return ZS_DONE;
    }
    return flow->levels > levels_before ? ZS_MOVED : ZS_WAITING;
}

zs_step_t zs_agreement_go_up(zs_agreement_t *agreement)
{
    zs_flow_t *flow = &agreement->up;
    int before = flow->levels;

    for (; may_go_on(agreement, flow); flow->levels++, flow->has_sent = false) {
        const zs_level_t *level = &zs_agreement_hosts(agreement)->radix->levels[flow->levels];
        flow->has_sent = flow->has_sent || send_up(agreement, flow);
        if (!flow->has_sent ||
            !zs_edges_have_arrived(agreement, level->sources, level->source_count) ||
            !zs_agreement_join(agreement, level)) {
            break;
        }
    }
    return end_step(agreement, flow, before);
}

static bool take_from_parent(zs_agreement_t *agreement, const zs_level_t *level)
{
    const zs_hosts_t *hosts = zs_agreement_hosts(agreement);

    if (!zs_edge_has_arrived(agreement, agreement->parent, &agreement->from_parent)) {
        return false;
    }
    const zs_summary_t *summary = zs_summary_in(agreement->from_parent);
    if (summary->status != ZS_OK || summary->flags != 0 ||
        !zs_suits_carrying(agreement->task, hosts, summary->root_bytes)) {
        zs_agreement_refuse(agreement, hosts->radix->edges[agreement->parent].host);
        return false;
    }
    if (!zs_agreement_admit(agreement, agreement->parent, level->slots, &agreement->from_parent)) {
        return false;
    }
    agreement->tree.held = agreement->from_parent;
    agreement->from_parent = NULL;
    return true;
}

zs_step_t zs_agreement_follow_tree(zs_agreement_t *agreement)
{
    const zs_hosts_t *hosts = zs_agreement_hosts(agreement);
    int root = zs_hosts_of(hosts, agreement->task->root);
    zs_flow_t *flow = &agreement->tree;
    int before = flow->levels;

    for (; may_go_on(agreement, flow); flow->levels++) {
        const zs_level_t *level = &hosts->radix->levels[flow->levels];
        if (flow->held ? !send_up(agreement, flow)
                       : zs_span_has(level->run, root) && !take_from_parent(agreement, level)) {
            break;
        }
    }
    return end_step(agreement, flow, before);
}

/* Puts together the slots that this host held before the level. */
static bool gather(zs_agreement_t *agreement, const zs_carried_t *carried, int index)
{
    const zs_hosts_t *hosts = zs_agreement_hosts(agreement);
    const zs_level_t *level = &hosts->radix->levels[index];
    zs_span_t all = slots_before(hosts, index);
    zs_packet_t *held = agreement->down.held;
    zs_packet_t *joined =
        zs_agreement_packet(agreement, zs_summary_in(held), zs_carried_result_bytes(carried, all));

    for (int i = -1; joined && i < level->target_count; i++) {
        const zs_edge_t *target = &hosts->radix->edges[level->targets + i];
        const zs_packet_t *part = i < 0 ? held : agreement->arrived[level->targets + i];
        zs_span_t slots = i < 0 ? level->slots : target->span;
        size_t bytes = zs_carried_result_bytes(carried, slots);
        if (i >= 0 &&
            (zs_packet_data_bytes(part) != bytes || zs_summary_in(part)->data_bytes != bytes)) {
            zs_agreement_refuse(agreement, target->host);
            zs_packet_release(joined);
            return false;
        }
        memcpy(zs_packet_data(joined) +
                   zs_carried_result_bytes(carried, (zs_span_t){all.first, slots.first}),
               zs_packet_data(part), bytes);
    }
    if (joined) {
        zs_packet_release(held);
        agreement->down.held = joined;
    }
    return joined != NULL;
}

static zs_packet_t *finish(const zs_agreement_t *agreement, const zs_carried_t *carried,
                           zs_packet_t *top)
{
    const zs_radix_t *radix = zs_agreement_hosts(agreement)->radix;

    if (!zs_carried_is_partial(carried)) {
        return zs_packet_hold(top);
    }
    zs_packet_t *result = zs_agreement_packet(
        agreement, zs_summary_in(top),
        zs_carried_result_bytes(carried, radix->levels[radix->level_count - 1].slots));
    if (result) {
        zs_carried_finish(carried, zs_packet_data(result), zs_packet_data(top));
    }
    return result;
}

zs_step_t zs_agreement_go_down(zs_agreement_t *agreement, const zs_flow_t *from)
{
    const zs_radix_t *radix = zs_agreement_hosts(agreement)->radix;
    zs_flow_t *flow = &agreement->down;
    int before = flow->levels;
    zs_carried_t carried;
    bool carries = zs_agreement_carries(agreement, zs_summary_in(from->held), &carried);

    if (!flow->held) {
        flow->held = carries ? finish(agreement, &carried, from->held) : zs_packet_hold(from->held);
    }
    if (!carries || !zs_carried_goes_down(&carried)) {
        return flow->held ? ZS_DONE : ZS_WAITING;
    }
    for (; may_go_on(agreement, flow); flow->levels++, flow->has_sent = false) {
        int index = radix->level_count - 1 - flow->levels;
        const zs_level_t *level = &radix->levels[index];
        for (int turn = 0; !flow->has_sent && turn < level->source_count - 1; turn++) {
            zs_edge_send(agreement, flow, zs_level_source_in_turn(level, turn), flow->held,
                         zs_summary_in(flow->held)->data_bytes);
        }
        flow->has_sent = true;
        if (!zs_edges_have_arrived(agreement, level->targets, level->target_count) ||
            !gather(agreement, &carried, index)) {
            break;
        }
    }
    return end_step(agreement, flow, before);
}
