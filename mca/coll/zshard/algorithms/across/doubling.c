#include "algorithms/across/doubling.h"

#include "algorithms/across/partial_sums.h"
#include "algorithms/across/widened.h"

_Static_assert(ZS_WIDENING *ZS_DOUBLING_PAIR_BYTES <= ZS_DOUBLING_GATHER_BYTES,
               "a summary has room");
/* That is for two hosts of up to 2^24 ranks, and for more hosts of any number. */
_Static_assert(4 * ZS_DOUBLING_PAIR_BYTES <= ZS_DOUBLING_GATHER_BYTES &&
                   (1 + sizeof(int)) * ZS_DOUBLING_BYTES <= ZS_DOUBLING_GATHER_BYTES,
               "a summary has room for all limbs of a sum of bytes");

/* For a step whose first `inputs` are partial sums. Each limb of theirs is a whole tensor. */
static zs_partial_t partial_of(const zs_task_t *task, uint8_t inputs, bool is_output)
{
    return (zs_partial_t){(uint32_t)task->bytes, zs_extra_limbs(task), inputs, is_output};
}

size_t zs_doubling_bytes(const zs_task_t *task, const zs_hosts_t *hosts, size_t bytes, int first,
                         int end)
{
    size_t total = 0;

    if (zs_task_reduces(task)) {
        return zs_is_widened(&task->reduction) ? ZS_WIDENING * bytes
                                               : (1U + zs_extra_limbs(task)) * bytes;
    }
    for (int place = hosts->first[first]; place < hosts->first[end]; place++) {
        int rank = hosts->ranks[place];
        total += zs_task_gathers(task) ? zs_shard_bytes(&task->shards, rank)
                                       : (rank == task->root ? bytes : 0);
    }
    return total;
}

void zs_doubling_collect(const zs_task_t *task, const zs_hosts_t *hosts, const void **inputs,
                         char *to, size_t bytes)
{
    int local_size = zs_hosts_local_size(hosts, hosts->own);

    if (bytes > 0 && zs_is_widened(&task->reduction)) {
        zs_widened_collect(&task->reduction, task->ranks, (float *)to, inputs, local_size, bytes);
        return;
    }
    if (bytes > 0 && zs_task_reduces(task) && (local_size > 1 || zs_extra_limbs(task) > 0)) {
        zs_reduce_scaled(
            &task->reduction, zs_buffer_of(to), 0, inputs, local_size, task->bytes, false,
            (zs_scale_t){1, zs_headroom(&task->reduction, local_size), partial_of(task, 0, true)});
        return;
    }
    for (int local_rank = 0; bytes > 0 && local_rank < local_size; local_rank++) {
        int rank = zs_hosts_rank(hosts, hosts->own, local_rank);
        size_t input = zs_task_is_from_root(task) && rank == task->root
                           ? bytes
                           : zs_task_input_bytes(task, rank);
        zs_copy(to, inputs[local_rank], input, NULL);
        to += input;
    }
}

/* Only the first input has a weight, so the sum that is divided by more goes first. */
static void join_reduced(const zs_task_t *task, char *to, zs_collected_t low, zs_collected_t high)
{
    const zs_reduction_t *reduction = &task->reduction;
    int of_low = zs_headroom(reduction, low.ranks);
    int of_high = zs_headroom(reduction, high.ranks);
    bool swaps = of_high > of_low;
    int least = swaps ? of_low : of_high;
    const void *inputs[] = {swaps ? high.data : low.data, swaps ? low.data : high.data};

    zs_reduce_scaled(reduction, zs_buffer_of(to), 0, inputs, 2, task->bytes, false,
                     (zs_scale_t){(swaps ? of_high : of_low) / least,
                                  zs_headroom(reduction, low.ranks + high.ranks) / least,
                                  partial_of(task, 2, true)});
}

void zs_doubling_join(const zs_task_t *task, char *to, zs_collected_t low, zs_collected_t high)
{
    if (low.bytes > 0 && zs_is_widened(&task->reduction)) {
        zs_widened_join(&task->reduction, (float *)to, (const float *)low.data,
                        (const float *)high.data, low.bytes);
    } else if (low.bytes > 0 && zs_task_reduces(task)) {
        join_reduced(task, to, low, high);
    } else {
        zs_copy(to, low.data, low.bytes, NULL);
        zs_copy(to + low.bytes, high.data, high.bytes, NULL);
    }
}

static void deliver_shards(const zs_task_t *task, const zs_hosts_t *hosts, const char *shard)
{
    for (int place = 0; place < task->ranks; place++) {
        int rank = hosts->ranks[place];
        size_t bytes = zs_shard_bytes(&task->shards, rank);
        if (task->repeat) {
            zs_task_note_digest(task, rank, zs_buffer_digest(zs_buffer_of(shard), bytes));
        }
        if (bytes > 0 && zs_task_wants_shard(task, rank)) {
            zs_buffer_write(zs_task_gathered(task, rank), 0, shard, bytes, task->streaming);
        }
        shard += bytes;
    }
}

static zs_step_t deliver(zs_exec_t *exec)
{
    const zs_task_t *task = exec->task;
    const char *all = exec->collected;
    size_t first = zs_task_output_start(task);

    if (zs_task_gathers(task)) {
        deliver_shards(task, exec->hosts, all);
    } else if (zs_is_widened(&task->reduction)) {
        zs_widened_deliver(&task->reduction, task->ranks, task->output,
                           (const float *)(all + ZS_WIDENING * first),
                           ZS_WIDENING * zs_task_output_bytes(task));
    } else if (task->reduction.op == ZS_OP_AVG) {
        zs_reduce_scaled(&task->reduction, task->output, 0, (const void *[]){all + first}, 1,
                         zs_task_output_bytes(task), task->streaming,
                         (zs_scale_t){zs_headroom(&task->reduction, task->ranks), task->ranks,
                                      partial_of(task, 1, false)});
    } else if (zs_task_output_bytes(task) > 0) {
        zs_buffer_write(task->output, 0, all + first,
                        zs_min(exec->bytes, zs_task_output_bytes(task)), task->streaming);
    }
    return ZS_DONE;
}

const zs_algorithm_t zs_doubling = {.step = deliver};
