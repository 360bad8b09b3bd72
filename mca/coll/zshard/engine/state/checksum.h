/*
 * A post that gets no bucket leaves its input in the send buffer, which the program was promised it
 * could refill. So the post takes a checksum, and each later read adds up the very bytes that it
 * has copied: a refill may be undone before the call ends. If the two differ, the closing round
 * tells all ranks.
 *
 * The input is read as a buffer with a queue, which no algorithm uses where it lies. It may be read
 * many times and in any pieces, but each time whole, before the next.
 */
#ifndef ZS_ENGINE_STATE_CHECKSUM_H
#define ZS_ENGINE_STATE_CHECKSUM_H

#include "memory/buffer.h"

__extension__ typedef unsigned __int128 zs_sum_t;

typedef struct {
    zs_queue_t queue;
    zs_buffer_t input;
    size_t bytes;
    size_t unread; /* in this pass over the input */
    zs_sum_t posted, read;
    bool has_changed;
} zs_checksum_t;

/* It covers none of the input yet. */
void zs_checksum_init(zs_checksum_t *checksum, zs_buffer_t input, size_t bytes);
/* Packed bytes from `start` to `end`, as they are now. */
void zs_checksum_add(zs_checksum_t *checksum, size_t start, size_t end);
/* If they have changed since they were added, the next pass finds that. */
void zs_checksum_remove(zs_checksum_t *checksum, size_t start, size_t end);

/* Only for reading. */
static inline zs_buffer_t zs_checksum_buffer(const zs_checksum_t *checksum)
{
    return (zs_buffer_t){.queue = (zs_queue_t *)&checksum->queue};
}

/* Whether all that has been read is known to be as it was posted. */
static inline bool zs_checksum_holds(const zs_checksum_t *checksum)
{
    return !checksum->has_changed && checksum->unread == checksum->bytes;
}

#endif
