#include "algorithms/across/lane.h"

bool zs_lane_test(zs_lane_t *lane, zs_transfer_t *transfer)
{
    zs_transfer_state_t state = zs_net_test(transfer);

    lane->has_failed |= state == ZS_TRANSFER_FAILED;
    return state == ZS_TRANSFER_DONE;
}

static bool has_receipts(zs_lane_t *lane, size_t wanted)
{
    for (; lane->receipts < wanted; lane->receipts++) {
        if (!zs_lane_test(lane, &lane->receipts_in[lane->receipts % ZS_LANE_RECEIPTS])) {
            return false;
        }
    }
    return true;
}

bool zs_lane_is_ready(zs_lane_t *lane, bool sends, bool takes)
{
    return (!sends || lane->sent < ZS_LANE_WINDOW ||
            has_receipts(lane, (lane->sent - ZS_LANE_WINDOW) / ZS_LANE_RECEIPT_EVERY + 1)) &&
           (!takes || zs_lane_test(lane, &lane->receipt_out));
}

void zs_lane_send(zs_lane_t *lane, const void *data, size_t bytes, zs_transfer_t *transfer)
{
    /* Its receipt is now sure to come, and the next host may wait until that is received. */
    if (lane->sent % ZS_LANE_RECEIPT_EVERY == 0) {
        zs_net_receive(lane->peers[ZS_NEXT].link, lane->peers[ZS_NEXT].send_tag + 1, NULL, 0,
                       &lane->receipts_in[lane->sent / ZS_LANE_RECEIPT_EVERY % ZS_LANE_RECEIPTS]);
    }
    lane->sent++;
    zs_net_send_from(lane->peers[ZS_NEXT].link, lane->peers[ZS_NEXT].send_tag, data, bytes,
                     lane->on_device, transfer);
}

void zs_lane_receive(zs_lane_t *lane, void *data, size_t bytes, zs_transfer_t *transfer)
{
    zs_net_receive_into(lane->peers[ZS_PREVIOUS].link, lane->peers[ZS_PREVIOUS].receive_tag, data,
                        bytes, lane->on_device, transfer);
}

static void send_receipt(zs_lane_t *lane)
{
    zs_net_send(lane->peers[ZS_PREVIOUS].link, lane->peers[ZS_PREVIOUS].receive_tag + 1, NULL, 0,
                &lane->receipt_out);
}

void zs_lane_take(zs_lane_t *lane)
{
    if (++lane->received % ZS_LANE_RECEIPT_EVERY == 0) {
        send_receipt(lane);
    }
}

bool zs_lane_finish(zs_lane_t *lane)
{
    if (!lane->has_sent_last_receipt && zs_lane_test(lane, &lane->receipt_out)) {
        lane->has_sent_last_receipt = true;
        if (lane->received % ZS_LANE_RECEIPT_EVERY != 0) {
            send_receipt(lane);
        }
    }
    size_t receipts = (lane->sent + ZS_LANE_RECEIPT_EVERY - 1) / ZS_LANE_RECEIPT_EVERY;
    return has_receipts(lane, receipts) && lane->has_sent_last_receipt &&
           zs_lane_test(lane, &lane->receipt_out);
}

void zs_lane_abandon(zs_lane_t *lane)
{
    for (int i = 0; i < ZS_LANE_RECEIPTS; i++) {
        zs_net_abandon(&lane->receipts_in[i]);
    }
    zs_net_abandon(&lane->receipt_out);
}
