#include "memory.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CACHE_LINE = 64, LEAST_FOR_HUGE_PAGES = 4 << 20 };
enum { ANY_DEVICE_KIND = MEMORY_KINDS, MIXED, CHOICES };

const char *const memory_names[MEMORY_KINDS] = {"host",   "pinned",  "plain",
                                                "pooled", "virtual", "managed"};
const struct gpu_support *gpu_support;

static int choice = HOST;
static _Atomic uint64_t draws;

/* A tree of what gpu_support has allocated. Any other address is the host's. */
static void *allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static const char *choice_name(int which)
{
    if (which < MEMORY_KINDS) {
        return memory_names[which];
    }
    return which == MIXED ? "mixed" : "device";
}

bool memory_choose(const char *name)
{
    for (int which = 0; which < (gpu_support != NULL ? CHOICES : HOST + 1); which++) {
        if (strcmp(name, choice_name(which)) == 0) {
            choice = which;
            if (which != HOST) {
                gpu_support->open();
            }
            return true;
        }
    }
    return false;
}

const char *memory_chosen(void)
{
    return choice_name(choice);
}

static struct place draw_place(void)
{
    if (choice < MEMORY_KINDS) {
        return (struct place){.kind = choice};
    }

    const char *text = getenv("ZSHARD_TEST_SEED");
    uint64_t seed = text != NULL ? strtoull(text, NULL, 10) : 0;
    int first = choice == MIXED ? HOST : PLAIN;

    seed = (seed * MAX_RANKS + (uint64_t)world_rank) << 32 | draws++;

    int kind = first + random_below(&seed, MEMORY_KINDS - first);

    return (struct place){.kind = kind, .nth_device = choice == MIXED && !random_below(&seed, 4)};
}

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right)
{
    const struct allocation *a = left;
    const struct allocation *b = right;

    return ((uintptr_t)a->start >= (uintptr_t)b->start + b->bytes) -
           ((uintptr_t)b->start >= (uintptr_t)a->start + a->bytes);
}

static struct allocation *find(const void *address)
{
    struct allocation key = {.start = (unsigned char *)address, .bytes = 1};

    pthread_mutex_lock(&lock);

    struct allocation **node = tfind(&key, &allocations, compare);
    struct allocation *found = node != NULL ? *node : NULL;

    pthread_mutex_unlock(&lock);
    return found;
}

/* NULL where the host can touch the memory. */
static const struct place *device_place(const void *address)
{
    const struct allocation *allocation = find(address);

    return allocation != NULL && allocation->place.kind >= PLAIN ? &allocation->place : NULL;
}

/* They cut the time that first touching a large buffer takes. */
static void *in_huge_pages(void *memory, size_t bytes)
{
    if (bytes >= LEAST_FOR_HUGE_PAGES) {
        size_t page = (size_t)sysconf(_SC_PAGESIZE);

        madvise((char *)memory + page - (uintptr_t)memory % page, (bytes / page - 1) * page,
                MADV_HUGEPAGE);
    }
    return memory;
}

void *allocate(size_t bytes)
{
    void *memory = calloc(bytes + 1, 1);

    if (memory == NULL) {
        die("out of memory");
    }
    return in_huge_pages(memory, bytes);
}

void *memory_allocate(const struct place *place, size_t bytes)
{
    struct place where = place != NULL ? *place : draw_place();
    void *memory;

    if (where.kind == HOST) {
        if (posix_memalign(&memory, CACHE_LINE, bytes) != 0) {
            die("out of memory");
        }
        return in_huge_pages(memory, bytes);
    }

    struct allocation *allocation = allocate(sizeof(*allocation));

    *allocation = (struct allocation){.place = where, .bytes = bytes};
    gpu_support->allocate(allocation);
    pthread_mutex_lock(&lock);
    if (tsearch(allocation, &allocations, compare) == NULL) {
        die("out of memory");
    }
    pthread_mutex_unlock(&lock);
    return allocation->start;
}

void memory_free(void *memory)
{
    struct allocation *allocation = find(memory);

    if (allocation == NULL) {
        free(memory);
        return;
    }
    pthread_mutex_lock(&lock);
    tdelete(allocation, &allocations, compare);
    pthread_mutex_unlock(&lock);
    gpu_support->free(allocation);
    free(allocation);
}

bool memory_is_on_device(const void *address)
{
    return device_place(address) != NULL;
}

void memory_write(void *to, const void *from, size_t bytes)
{
    const struct place *place = device_place(to);

    if (place != NULL) {
        gpu_support->write(place, to, from, bytes);
    } else {
        memcpy(to, from, bytes);
    }
}

void memory_settle(const void *address)
{
    const struct place *place = device_place(address);

    if (place != NULL) {
        gpu_support->settle(place);
    }
}

void memory_read(void *to, const void *from, size_t bytes)
{
    const struct place *place = device_place(from);

    if (place != NULL) {
        gpu_support->read(place, to, from, bytes);
    } else {
        memcpy(to, from, bytes);
    }
}
