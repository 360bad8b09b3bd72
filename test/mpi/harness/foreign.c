#include "foreign.h"
#include "memory.h"

#include <string.h>

static void do_nothing(void)
{
}

static bool is_stand_in(void)
{
    return false;
}

static void allocate_memory(struct allocation *allocation)
{
    allocation->start = foreign_allocate(allocation->bytes);
    if (allocation->start == NULL || allocation->place.kind != PLAIN) {
        die("no such foreign memory");
    }
}

static void free_memory(const struct allocation *allocation)
{
    (void)allocation;
}

static void write_memory(const struct place *place, void *to, const void *from, size_t bytes)
{
    (void)place;
    memcpy((char *)to + FOREIGN_BYTES, from, bytes);
}

static void settle_memory(const struct place *place)
{
    (void)place;
}

static void read_memory(const struct place *place, void *to, const void *from, size_t bytes)
{
    (void)place;
    memcpy(to, (const char *)from + FOREIGN_BYTES, bytes);
}

void foreign_offer(void)
{
    static const struct gpu_support support = {.open = do_nothing,
                                               .close = do_nothing,
                                               .is_stand_in = is_stand_in,
                                               .allocate = allocate_memory,
                                               .free = free_memory,
                                               .write = write_memory,
                                               .settle = settle_memory,
                                               .read = read_memory};

    if (foreign_allocate != NULL) {
        gpu_support = &support;
    }
}
