/*
 * algorithms/ moves a collective's data. A lane is one rank's two links in the ring of hosts, for
 * one call. It sends only so far ahead of what the next host has taken, and is finished only when
 * that host has all: a send that is done may still lie in this process.
 */
#ifndef ZS_ALGORITHMS_LANE_H
#define ZS_ALGORITHMS_LANE_H

#include "algorithms/algorithm.h"

enum { ZS_NEXT, ZS_PREVIOUS };
enum { ZS_LANE_WINDOW = 8, ZS_LANE_RECEIPT_EVERY = 4 };
/* The most that can be awaited at once. */
enum { ZS_LANE_RECEIPTS = ZS_LANE_WINDOW / ZS_LANE_RECEIPT_EVERY + 1 };

typedef struct {
    zs_peer_t peers[2]; /* receipts take the tag after the data's */
    bool on_device;     /* the data */
    size_t sent, received;
    size_t receipts; /* that have come */
    bool has_sent_last_receipt;
    zs_transfer_t receipts_in[ZS_LANE_RECEIPTS], receipt_out;
    bool has_failed;
} zs_lane_t;

/* Whether the transfer is done. Notes a failure. */
bool zs_lane_test(zs_lane_t *lane, zs_transfer_t *transfer);
/* Whether a message can be sent now, if `sends`, and one be taken, if `takes`. */
bool zs_lane_is_ready(zs_lane_t *lane, bool sends, bool takes);
void zs_lane_send(zs_lane_t *lane, const void *data, size_t bytes, zs_transfer_t *transfer);
void zs_lane_receive(zs_lane_t *lane, void *data, size_t bytes, zs_transfer_t *transfer);
/* The next received message has been used. */
void zs_lane_take(zs_lane_t *lane);
/* Call after the last message, until it returns true. */
bool zs_lane_finish(zs_lane_t *lane);
void zs_lane_abandon(zs_lane_t *lane);

#endif
