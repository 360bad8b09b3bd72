#include "engine/match/join.h"

#include "algorithms/across/routed.h"
#include "engine/match/edges.h"

bool zs_agreement_admit(zs_agreement_t *agreement, int edge, zs_span_t slots, zs_packet_t **place)
{
    const zs_hosts_t *hosts = zs_agreement_hosts(agreement);
    const zs_edge_t *source = &hosts->radix->edges[edge];
    const zs_summary_t *summary = zs_summary_in(*place);
    const zs_summary_t *own = &agreement->own;
    size_t bytes = summary->data_bytes;
    zs_carried_t carried;

    /* Then the join has a status, and uses none of its data. */
    if (summary->status == ZS_OK &&
        (own->status != ZS_OK || !zs_signatures_agree(&own->signature, &summary->signature) ||
         (own->flags ^ summary->flags) & ZS_SUMMARY_ORDERED)) {
        return true;
    }
    if (zs_agreement_routes(agreement, summary)) {
        bool is_sound =
            zs_packet_data_bytes(*place) == bytes &&
            zs_routed_are_sound(hosts, source->span, slots, zs_packet_data(*place), bytes);

        if (!is_sound) {
            zs_agreement_refuse(agreement, source->host);
        }
        return is_sound;
    }
    bool has_root = zs_task_is_from_root(agreement->task) &&
                    zs_span_has(source->span, zs_hosts_of(hosts, agreement->task->root));
    size_t least = zs_agreement_carries(agreement, summary, &carried)
                       ? zs_carried_least_bytes(&carried, bytes)
                       : bytes;
    if ((summary->status == ZS_OK && !has_root && summary->root_bytes > 0) ||
        bytes != zs_agreement_data_bytes(agreement, summary, source->span, slots) ||
        (zs_packet_data_bytes(*place) != bytes && zs_packet_data_bytes(*place) != least)) {
        zs_agreement_refuse(agreement, source->host);
        return false;
    }
    if (zs_packet_data_bytes(*place) < bytes) {
        zs_packet_t *whole = zs_agreement_packet(agreement, summary, bytes);
        if (!whole) {
            return false;
        }
        memcpy(zs_packet_data(whole), zs_packet_data(*place), least);
        memset(zs_packet_data(whole) + least, 0, bytes - least);
        zs_packet_release(*place);
        *place = whole;
    }
    return true;
}

/* A run without a mismatch has kept only one signature. */
static void list_signatures(const zs_hosts_t *hosts, const zs_level_t *level,
                            const zs_summary_t *const *parts, zs_signature_t *to)
{
    for (int i = 0; i < level->source_count; i++) {
        zs_span_t run = hosts->radix->edges[level->sources + i].span;
        const zs_signature_t *listed = (const zs_signature_t *)zs_summary_data(parts[i]);
        for (int rank = 0; rank < hosts->first[run.end] - hosts->first[run.first]; rank++) {
            *to++ = parts[i]->status != ZS_OK ? listed[rank] : parts[i]->signature;
        }
    }
}

static zs_packet_t *join_routed(const zs_agreement_t *agreement, const zs_summary_t *head,
                                const zs_summary_t *const *parts, int count)
{
    size_t bytes = 0;

    for (int i = 0; i < count; i++) {
        bytes += parts[i]->data_bytes;
    }
    zs_packet_t *joined = zs_agreement_packet(agreement, head, bytes);

    bytes = 0;
    for (int i = 0; joined && i < count; i++) {
        memcpy(zs_packet_data(joined) + bytes, zs_summary_data(parts[i]), parts[i]->data_bytes);
        bytes += parts[i]->data_bytes;
    }
    return joined;
}

bool zs_agreement_join(zs_agreement_t *agreement, const zs_level_t *level)
{
    zs_packet_t **arrived = agreement->arrived + level->sources;
    const zs_summary_t *parts[ZS_MOST_RADIX];
    const void *inputs[ZS_MOST_RADIX];
    zs_summary_t head = {0};
    zs_carried_t carried;
    bool is_last = agreement->up.levels == zs_agreement_hosts(agreement)->radix->level_count - 1;

    for (int i = 0; i < level->source_count; i++) {
        if (i != level->own_source &&
            !zs_agreement_admit(agreement, level->sources + i, level->slots, &arrived[i])) {
            return false;
        }
        parts[i] = zs_summary_in(i == level->own_source ? agreement->up.held : arrived[i]);
        inputs[i] = zs_summary_data(parts[i]);
        if (is_last && i != level->own_source && parts[i]->flags & ZS_SUMMARY_LEFT) {
            agreement->left[agreement->left_count++] =
                zs_agreement_hosts(agreement)->radix->edges[level->sources + i].host;
        }
        if (i == 0) {
            head = *parts[0];
        } else {
            zs_summary_absorb(&head, parts[i]);
        }
    }
    bool routes = zs_agreement_routes(agreement, &head);
    zs_packet_t *joined = routes ? join_routed(agreement, &head, parts, level->source_count)
                                 : zs_agreement_summary(agreement, &head, level->run, level->slots);
    if (!joined) {
        return false;
    }
    if (zs_agreement_carries(agreement, &head, &carried)) {
        zs_carried_join(&carried, agreement->up.levels, zs_packet_data(joined), inputs);
    } else if (!routes && zs_summary_in(joined)->data_bytes > 0) {
        list_signatures(zs_agreement_hosts(agreement), level, parts,
                        (zs_signature_t *)zs_packet_data(joined));
    }
    for (int i = 0; i < level->source_count; i++) {
        zs_packet_release(arrived[i]);
        arrived[i] = NULL;
    }
    zs_packet_release(agreement->up.held);
    agreement->up.held = joined;
    return true;
}
