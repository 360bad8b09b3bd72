/*
 * The phases of each collective. An allreduce is a reduce-scatter and an allgather, with equal parts
 * for the hosts; a broadcast is a gather of one shard.
 *
 * A ring reduces each part in another order of hosts, and by whole elements within a slice. So for
 * an operation that is not commutative, or elements too large, every rank gathers a tile of all
 * inputs at a time, and reduces those itself.
 */
#include <stdlib.h>

#include "algorithms/partial_sums.h"
#include "algorithms/ring.h"

enum {
    LEAST_SLICE = 16 << 10, /* a shorter message is not worth a lane */
    WANTED_PIECES = 4,      /* of a part, so that the hosts' and the network's work overlap */
    LEAST_PIECE = 64 << 10,
    TILES_BYTES = 4 << 20
};

/* By what every pipe has room for, so that the order of a sum never depends on which pipes a call
 * got. */
static bool suits_ring(const zs_reduction_t *reduction)
{
    return !reduction->is_ordered &&
           reduction->element_bytes <= ZS_PIPE_DEPTH * (size_t)ZS_RESERVE_CHUNK / ZS_RING_DEPTH / 2;
}

static void choose_geometry(zs_ring_t *ring)
{
    zs_pipeline_t *pipeline = ring->pipeline;
    const zs_task_t *task = pipeline->task;
    size_t parts = task->collective == ZS_BCAST ? 1 : (size_t)ring->hosts->count;
    size_t chunk = ring->pipe_bytes / ZS_RING_DEPTH / ZS_LINE_PAIR * ZS_LINE_PAIR;
    size_t wanted = zs_max(LEAST_PIECE, pipeline->bytes / parts / WANTED_PIECES);
    size_t lanes =
        zs_min(zs_min(chunk, wanted), zs_divide_up(pipeline->bytes, parts)) / LEAST_SLICE;

    lanes = zs_max(1, zs_min(lanes, (size_t)ring->hosts->least_local_size));
    ring->lanes = (int)lanes;
    ring->unit = zs_task_reduces(task) && !ring->gathers_inputs
                     ? zs_cut_unit(task->reduction.element_bytes)
                     : ZS_CACHE_LINE;
    ring->extra_limbs = zs_extra_limbs(task);
    ring->piece = lanes * zs_min(chunk / (lanes + 1 + ring->extra_limbs) / ring->unit * ring->unit,
                                 zs_round_up(wanted / lanes, ring->unit));
    zs_pipeline_prepare(pipeline, chunk, ZS_RING_DEPTH);
    pipeline->context = ring;
    ring->lane.on_device = pipeline->device != NULL;
}

static size_t share_of(size_t total, size_t among, size_t index)
{
    return total / among + (index < total % among);
}

static void share_out(zs_ring_t *ring)
{
    const zs_task_t *task = ring->pipeline->task;
    const zs_hosts_t *hosts = ring->hosts;
    size_t units = zs_divide_up(task->bytes, ring->unit);

    for (int host = 0; host < hosts->count; host++) {
        size_t part = share_of(units, (size_t)hosts->count, (size_t)host);
        int local_size = zs_hosts_local_size(hosts, host);
        for (int local_rank = 0; local_rank < local_size; local_rank++) {
            ring->shares[zs_hosts_rank(hosts, host, local_rank) + 1] =
                share_of(part, (size_t)local_size, (size_t)local_rank) * ring->unit;
        }
    }
    ring->shares[0] = 0;
    for (int rank = 0; rank < task->ranks; rank++) {
        ring->shares[rank + 1] = zs_min(task->bytes, ring->shares[rank] + ring->shares[rank + 1]);
    }
}

bool zs_ring_plan(zs_ring_t *ring)
{
    const zs_task_t *task = ring->pipeline->task;
    size_t ranks = (size_t)task->ranks;

    ring->gathers_inputs = zs_task_reduces(task) && !suits_ring(&task->reduction);
    choose_geometry(ring);
    ring->starts = malloc((ranks + 1) * 2 * sizeof(size_t) + ranks * sizeof(void *));
    if (!ring->starts) {
        return false;
    }
    ring->shares = ring->starts + ranks + 1;
    if (ring->gathers_inputs) {
        size_t element = task->reduction.element_bytes;
        ring->tile = zs_min(task->bytes, zs_max(1, TILES_BYTES / ranks / element) * element);
        ring->tiles = malloc(ranks * ring->tile);
        return ring->tiles != NULL;
    }
    if (task->collective == ZS_ALLREDUCE) {
        share_out(ring);
    }
    return true;
}

/* A gather from the task's input to its output, for the caller to amend. */
static zs_phase_t *new_phase(zs_ring_t *ring, zs_shards_t shards)
{
    const zs_task_t *task = ring->pipeline->task;

    ring->phase = (zs_phase_t){.shards = shards,
                           .sole = -1,
                           .input = ring->pipeline->input,
                           .uses_wholes = true,
                           .output = task->output,
                           .output_end = SIZE_MAX,
                           .streaming = task->streaming};
    return &ring->phase;
}

static zs_phase_t *new_private_phase(zs_ring_t *ring, void *all, size_t bytes)
{
    zs_phase_t *phase = new_phase(ring, (zs_shards_t){bytes, NULL});

    phase->output = zs_buffer_of(all);
    phase->streaming = NULL;
    return phase;
}

void zs_ring_begin_gathering(zs_ring_t *ring, const void *own, void *all, size_t bytes)
{
    zs_phase_t *phase = new_private_phase(ring, all, bytes);

    phase->input = zs_buffer_of(own);
    phase->uses_wholes = false;
    zs_ring_begin_phase(ring);
}

static void reduce_tiles(zs_ring_t *ring, size_t offset)
{
    const zs_task_t *task = ring->pipeline->task;
    const void **inputs = (const void **)(ring->shares + task->ranks + 1);
    size_t bytes = zs_clip(offset, ring->tile, task->bytes);
    size_t first = zs_task_output_start(task);
    size_t begin = zs_max(offset, first);
    size_t end = zs_min(offset + bytes, first + zs_task_output_bytes(task));

    for (int rank = 0; begin < end && rank < task->ranks; rank++) {
        inputs[rank] = ring->tiles + (size_t)rank * bytes + (begin - offset);
    }
    if (begin < end) {
        zs_reduce(&task->reduction, task->output, begin - first, inputs, task->ranks, end - begin,
                  false);
    }
}

static bool plan_tile(zs_ring_t *ring, size_t index)
{
    size_t bytes = zs_clip(index * ring->tile, ring->tile, ring->pipeline->bytes);

    if (index > 0) {
        reduce_tiles(ring, (index - 1) * ring->tile);
    }
    new_private_phase(ring, ring->tiles, bytes)->input_offset = index * ring->tile;
    return bytes > 0;
}

static bool plan_allreduce(zs_ring_t *ring, size_t index)
{
    const zs_task_t *task = ring->pipeline->task;
    zs_phase_t *phase = new_phase(ring, (zs_shards_t){0, ring->shares});

    if (index == 0) {
        phase->reduces = true;
        phase->streaming = NULL;
    } else {
        phase->input = task->output;
        phase->input_offset = ring->shares[task->rank];
        phase->uses_wholes = false;
        phase->keeps_own = true;
    }
    return index < 2;
}

static bool plan_phase(zs_ring_t *ring, size_t index)
{
    const zs_task_t *task = ring->pipeline->task;

    if (ring->gathers_inputs) {
        return plan_tile(ring, index);
    }
    if (task->collective == ZS_ALLREDUCE) {
        return plan_allreduce(ring, index);
    }
    zs_phase_t *phase = new_phase(ring, task->shards);
    if (task->collective == ZS_ALLGATHER) {
        phase->gathers_to_task = true;
        phase->keeps_own = task->in_place;
    } else if (task->collective == ZS_REDUCE_SCATTER) {
        /* In place, a piece's output lies over input of no later piece, which has been put in. */
        phase->reduces = phase->output_is_own_shard = true;
    } else {
        phase->shards = (zs_shards_t){ring->pipeline->bytes, NULL};
        phase->sole = task->root;
        phase->keeps_own = true;
        phase->output_end = task->bytes;
    }
    return index == 0;
}

bool zs_ring_begin_next_phase(zs_ring_t *ring)
{
    bool has_phase = plan_phase(ring, ring->phases++);

    if (has_phase) {
        zs_ring_begin_phase(ring);
    }
    return has_phase;
}

void zs_ring_cleanup(zs_ring_t *ring)
{
    zs_lane_abandon(&ring->lane);
    for (int i = 0; i < ZS_RING_DEPTH; i++) {
        zs_net_abandon(&ring->rounds[i].in);
        zs_net_abandon(&ring->rounds[i].out);
    }
    free(ring->starts);
    free(ring->tiles);
}
