#include "algorithms/across/planes.h"

#include "algorithms/across/partial_sums.h"

static bool may_omit_high(const zs_exec_t *exec, zs_planes_t planes)
{
    return planes.extra_limbs > 0 && planes.bytes > 0 && zs_has_half_limb(&exec->task->reduction);
}

static char *plane_at(zs_planes_t planes, int limb)
{
    return planes.data + (size_t)limb * (planes.stride ? planes.stride : planes.bytes);
}

static int message_count(zs_planes_t planes)
{
    return planes.stride ? 1 + planes.extra_limbs : 1;
}

static size_t message_bytes(zs_planes_t planes)
{
    return planes.stride ? planes.bytes : zs_planes_bytes(planes);
}

/* What that message has if it goes without all that it may. */
static size_t shorter_bytes(const zs_exec_t *exec, zs_planes_t planes, int message)
{
    bool is_last = message + 1 == message_count(planes);

    return message_bytes(planes) - (is_last && may_omit_high(exec, planes) ? planes.bytes : 0);
}

const uint32_t *zs_planes_scan(const zs_exec_t *exec, zs_planes_t planes)
{
    return exec->device && may_omit_high(exec, planes)
               ? exec->device->memory->find_nonzero(exec->device, plane_at(planes, 1), planes.bytes)
               : NULL;
}

static bool is_high_zero(const zs_exec_t *exec, zs_planes_t planes)
{
    const char *high = plane_at(planes, 1);

    if (exec->device) {
        return planes.scan && !*planes.scan;
    }
    return high[0] == 0 && memcmp(high, high + 1, planes.bytes - 1) == 0;
}

void zs_planes_send(const zs_exec_t *exec, zs_link_t *link, uint64_t tag, zs_planes_t planes,
                    zs_planes_transfer_t *transfer)
{
    bool omits = may_omit_high(exec, planes) && is_high_zero(exec, planes);

    transfer->count = message_count(planes);
    for (int i = 0; i < transfer->count; i++) {
        size_t bytes = omits ? shorter_bytes(exec, planes, i) : message_bytes(planes);
        zs_net_send_from(link, tag, plane_at(planes, i), bytes, exec->device && bytes > 0,
                         &transfer->messages[i]);
    }
}

void zs_planes_receive(const zs_exec_t *exec, zs_link_t *link, uint64_t tag, zs_planes_t planes,
                       zs_planes_transfer_t *transfer)
{
    transfer->count = message_count(planes);
    for (int i = 0; i < transfer->count; i++) {
        zs_net_receive_either(link, tag, plane_at(planes, i), message_bytes(planes),
                              shorter_bytes(exec, planes, i), exec->device != NULL,
                              &transfer->messages[i]);
    }
}

zs_transfer_state_t zs_planes_test(zs_planes_transfer_t *transfer)
{
    zs_transfer_state_t state = ZS_TRANSFER_DONE;

    for (int i = 0; state == ZS_TRANSFER_DONE && i < transfer->count; i++) {
        state = zs_net_test(&transfer->messages[i]);
    }
    return state;
}

void zs_planes_abandon(zs_planes_transfer_t *transfer)
{
    for (int i = 0; i < transfer->count; i++) {
        zs_net_abandon(&transfer->messages[i]);
    }
}

bool zs_planes_are_whole(zs_planes_t planes, const zs_planes_transfer_t *transfer)
{
    return transfer->messages[message_count(planes) - 1].bytes == message_bytes(planes);
}

void zs_planes_make_whole(const zs_exec_t *exec, zs_planes_t planes,
                          const zs_planes_transfer_t *transfer)
{
    if (!zs_planes_are_whole(planes, transfer)) {
        zs_buffer_fill((zs_buffer_t){(uintptr_t)plane_at(planes, 1), NULL, exec->device}, 0, 0,
                       planes.bytes);
    }
}
