/*
 * The checksum is the sum of the input's words, each times pseudo-random keys for its place. Unlike
 * xxHash, that is the same however the input is cut, and in whatever order the pieces come. A
 * change goes unseen with a chance of about 2^-64.
 */
#include "engine/state/checksum.h"

#include "algorithms/patterns/shards.h"
#include "engine/base/table.h"

enum { ROW_WORDS = 32, ROW_BYTES = ROW_WORDS * sizeof(uint64_t) };

static uint64_t key_of(uint64_t place)
{
    return zs_mix(zs_mix(0, place), 0) | 1;
}

static zs_sum_t sum_of_row(const uint64_t *keys, const char *row)
{
    zs_sum_t sum = 0;

    for (size_t i = 0; i < ROW_WORDS; i++) {
        uint64_t word;
        memcpy(&word, row + i * sizeof word, sizeof word);
        sum += (zs_sum_t)word * keys[i];
    }
    return sum;
}

/* `packed` has the input's bytes from `offset` on. */
static zs_sum_t sum_of(const char *packed, size_t offset, size_t bytes)
{
    uint64_t keys[ROW_WORDS];
    char padded[ROW_BYTES];
    zs_sum_t sum = 0;

    for (size_t i = 0; i < ROW_WORDS; i++) {
        keys[i] = key_of(i);
    }
    for (size_t done = 0, step; done < bytes; done += step) {
        size_t within = (offset + done) % ROW_BYTES;
        const char *row = packed + done;
        step = zs_min(ROW_BYTES - within, bytes - done);
        if (step < ROW_BYTES) {
            memset(padded, 0, sizeof padded);
            memcpy(padded + within, row, step);
            row = padded;
        }
        sum += sum_of_row(keys, row) * key_of(ROW_WORDS + (offset + done) / ROW_BYTES);
    }
    return sum;
}

static zs_sum_t sum_of_range(zs_buffer_t input, size_t start, size_t end)
{
    zs_stage_t stage;
    zs_sum_t sum = 0;

    if (zs_buffer_is_plain(input)) {
        return sum_of(zs_buffer_at(input, start), start, end - start);
    }
    for (size_t step; start < end; start += step) {
        step = end - start;
        void *packed = zs_stage_for(input, &stage, &step);
        if (packed) {
            zs_buffer_read(input, start, packed, step, NULL);
            sum += sum_of(packed, start, step);
        }
    }
    if (input.queue) {
        input.queue->memory->finish(input.queue);
    }
    return sum;
}

void zs_checksum_add(zs_checksum_t *checksum, size_t start, size_t end)
{
    checksum->posted += sum_of_range(checksum->input, start, end);
}

void zs_checksum_remove(zs_checksum_t *checksum, size_t start, size_t end)
{
    checksum->posted -= sum_of_range(checksum->input, start, end);
}

static zs_checksum_t *checksum_of(zs_queue_t *queue)
{
    return ZS_CONTAINER(queue, zs_checksum_t, queue);
}

static void read_and_check(zs_buffer_t from, size_t offset, void *to, size_t bytes)
{
    zs_checksum_t *checksum = checksum_of(from.queue);

    zs_buffer_read(checksum->input, offset, to, bytes, NULL);
    checksum->read += sum_of(to, offset, bytes);
    checksum->unread -= bytes;
    if (checksum->unread == 0) {
        checksum->has_changed |= checksum->read != checksum->posted;
        checksum->read = 0;
        checksum->unread = checksum->bytes;
    }
}

/* Only for an input on a device. */
static void *stage(zs_queue_t *queue, size_t bytes)
{
    zs_queue_t *own = checksum_of(queue)->input.queue;

    return own->memory->stage(own, bytes);
}

static void finish(zs_queue_t *queue)
{
    zs_queue_t *own = checksum_of(queue)->input.queue;

    if (own) {
        own->memory->finish(own);
    }
}

/* Every read is done when it returns. */
static uint64_t mark(zs_queue_t *queue)
{
    (void)queue;
    return 0;
}

static bool has_passed(zs_queue_t *queue, uint64_t marked)
{
    (void)queue;
    (void)marked;
    return true;
}

void zs_checksum_init(zs_checksum_t *checksum, zs_buffer_t input, size_t bytes)
{
    static const zs_device_memory_t reads = {.read = read_and_check,
                                             .start_read = read_and_check,
                                             .stage = stage,
                                             .mark = mark,
                                             .has_passed = has_passed,
                                             .finish = finish};

    *checksum = (zs_checksum_t){
        .queue = {.memory = &reads, .device = input.queue ? input.queue->device : NULL},
        .input = input,
        .bytes = bytes,
        .unread = bytes};
}
