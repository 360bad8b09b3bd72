/*
 * A broadcast's root may publish its header first, and fill the block that it names afterwards. Its
 * receivers copy what is there, so both copies run at once, and the root still waits for nobody.
 */
#ifndef ZS_ENGINE_RUN_FOLLOW_H
#define ZS_ENGINE_RUN_FOLLOW_H

#include "engine/state/call.h"

/* Copies to the output what the block has from `taken` up to `bytes`. False if that is nothing. */
static inline bool zs_follow(const zs_task_t *task, const char *block, size_t bytes, size_t *taken)
{
    size_t start = *taken;

    *taken = zs_min(bytes, zs_block_filled(block));
    if (*taken > start) {
        zs_buffer_write(task->output, start, block + start, *taken - start, task->streaming);
    }
    return *taken > start;
}

#endif
