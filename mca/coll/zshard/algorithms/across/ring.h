/*
 * algorithms/ moves a collective's data. Across hosts, a large call goes round a ring of hosts, in
 * phases: each gathers every rank's shard to all, or reduces every shard to its rank. A host's part
 * is its ranks' shards end to end, so a byte crosses each link once, whatever the ranks' order.
 *
 * A phase is a pipeline on each host, with a round for each piece of each part. The first ranks of
 * a host are its lanes, and each carries a slice of every piece. A chunk of a rank's pipe holds its
 * own input to the piece, and after that, for a lane, its slice as it comes and goes. The slice of
 * a partial sum is followed by one as long for each further limb.
 */
#ifndef ZS_ALGORITHMS_RING_H
#define ZS_ALGORITHMS_RING_H

#include "algorithms/across/lane.h"
#include "algorithms/pipeline.h"

/*
 * A send is done at the latest when the next host has a chunk for it, a batch of ticks on. Its own
 * chunk is needed again half a depth of ticks on. So no circle of hosts waits for each other.
 */
_Static_assert(ZS_RING_BATCH < ZS_LANE_DEPTH / 2, "or the ring can deadlock");
_Static_assert((int)ZS_RING_BATCH < ZS_LANE_SLACK, "or receipts come too late");

/* One round. */
typedef struct {
    int host;             /* whose part the piece is of */
    size_t offset, bytes; /* among all parts end to end */
    size_t slice;         /* bytes a lane */
    bool receives, sends;
    const uint32_t *scan;
    zs_planes_transfer_t in, out; /* this lane's */
} zs_round_t;

typedef struct {
    bool reduces;
    zs_shards_t shards; /* by rank */
    /* This rank's input: its shard, or all of them for a reduction. */
    zs_buffer_t input;
    size_t input_offset;
    bool uses_wholes; /* a rank's input may lie whole in shared memory, at that offset */
    /* A shard goes to the task's place for it, or to its start in `output`, plus nothing. */
    zs_buffer_t output;
    bool gathers_to_task, keeps_own;
    bool output_is_own_shard; /* a reduction's goes to offset 0 */
    const zs_memory_t *streaming;
} zs_phase_t;

typedef struct {
    zs_exec_t *exec;
    const zs_hosts_t *hosts;
    zs_lane_t lane;
    int next, previous; /* its peers */

    /* Alike on all ranks. */
    size_t room; /* for a piece, in a chunk */
    size_t unit;
    uint8_t extra_limbs;
    bool gathers_inputs; /* to reduce them afterwards */

    zs_phase_t phase;
    size_t *starts; /* of the shards end to end, by host and local rank */
    size_t piece;
    size_t next_step;
    zs_round_t rounds[ZS_LANE_DEPTH];

    size_t phases;  /* of the task, begun so far */
    size_t *shares; /* of an allreduce, by rank */
    char *tiles;    /* every rank's, while inputs are gathered */
    size_t tile;

    bool gathers_digests; /* in this phase */
    bool is_past_last_phase;
    zs_digest_t digests[]; /* this rank's and then all, if any rank repeats */
} zs_ring_t;

/* ring_phase.c */
extern const zs_stages_t zs_ring_stages;
/* Adds the rounds of `ring->phase` to the pipeline. */
void zs_ring_begin_phase(zs_ring_t *ring);

#endif
