/* Barrier: every call already waits for all ranks' headers, which leaves no data to move. */
#include "algorithms/algorithm.h"

static void at_once(const zs_task_t *task, const void **inputs, size_t bytes)
{
    (void)task;
    (void)inputs;
    (void)bytes;
}

const zs_algorithm_t zs_barrier = {.at_once = at_once};
