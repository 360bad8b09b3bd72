#include "test/cuda/driver/arena.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#define FILE_NAME "zshard-stand-in"

/* The gap also keeps an overrun from landing in the next span. */
enum { GAP = 256, MOST_GARBAGE = 1 << 20, SMALLEST_HOLE = 1 << 20 };

static const size_t arena_bytes = (size_t)64 << 30;

typedef struct {
    uint64_t start, end;
} span_t;

static int file;
static uint64_t base;
static char *hidden_base;
static span_t *spans; /* in rising order */
static size_t span_count;

void zs_arena_open(void)
{
    file = memfd_create(FILE_NAME, MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)arena_bytes) != 0) {
        zs_give_up("cannot make a file for device memory: %s", strerror(errno));
    }
    void *visible =
        mmap(NULL, arena_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    hidden_base = mmap(NULL, arena_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (visible == MAP_FAILED || hidden_base == MAP_FAILED) {
        zs_give_up("cannot map device memory: %s", strerror(errno));
    }
    /* A core dump would fill in every page. */
    madvise(hidden_base, arena_bytes, MADV_DONTDUMP);
    base = (uintptr_t)visible;
}

bool zs_arena_contains(uint64_t address)
{
    return address - base < arena_bytes;
}

char *zs_arena_hidden(uint64_t address)
{
    return hidden_base + (address - base);
}

zs_span_header_t *zs_header_before(char *hidden)
{
    return (zs_span_header_t *)(hidden - GAP);
}

uint64_t zs_arena_take(size_t bytes, size_t alignment)
{
    if (bytes > arena_bytes || alignment > arena_bytes) {
        return 0;
    }
    uint64_t mask = (alignment > GAP ? alignment : GAP) - 1, free_from = base;
    for (size_t i = 0; i <= span_count; i++) {
        uint64_t start = (free_from + GAP + mask) & ~mask;
        uint64_t free_to = i < span_count ? spans[i].start - GAP : base + arena_bytes;
        if (start + bytes <= free_to) {
            spans = zs_resized(spans, (span_count + 1) * sizeof *spans);
            memmove(spans + i + 1, spans + i, (span_count++ - i) * sizeof *spans);
            spans[i] = (span_t){start, start + bytes};
            memset(zs_header_before(zs_arena_hidden(start)), 0, GAP);
            return start;
        }
        if (i < span_count) {
            free_from = spans[i].end;
        }
    }
    return 0;
}

void zs_arena_give_back(uint64_t address)
{
    size_t i = 0;
    while (spans[i].start != address) {
        i++;
    }
    zs_header_before(zs_arena_hidden(address))->token = 0;
    size_t bytes = spans[i].end - address;
    if (bytes >= SMALLEST_HOLE) {
        fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(address - base),
                  (off_t)bytes);
    }
    memmove(spans + i, spans + i + 1, (--span_count - i) * sizeof *spans);
}

void zs_fill_with_garbage(char *memory, size_t bytes)
{
    memset(memory, 0xa0 + (int)zs_random_below(32), bytes < MOST_GARBAGE ? bytes : MOST_GARBAGE);
}

/* Test hosts share a kernel, and differ in name. This is the name's FNV-1a hash. */
static uint64_t this_host(void)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, HOST_NAME_MAX);
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (const char *letter = name; *letter; letter++) {
        hash = (hash ^ (unsigned char)*letter) * UINT64_C(0x100000001b3);
    }
    return hash;
}

zs_export_t zs_arena_export(uint64_t address, size_t bytes, CUdevice device)
{
    zs_span_header_t *header = zs_header_before(zs_arena_hidden(address));
    /* Not from the seed, which processes share. */
    while (header->token == 0) {
        uint64_t token;
        if (getrandom(&token, sizeof token, 0) == sizeof token) {
            header->token = token;
        }
    }
    return (zs_export_t){.token = header->token,
                         .host = this_host(),
                         .offset = address - base,
                         .bytes = bytes,
                         .pid = getpid(),
                         .file = file,
                         .device = device};
}

/* The exporter may be gone, and its process id another's. */
static int open_arena_of(const zs_export_t *source)
{
    static const char expected[] = "/memfd:" FILE_NAME;
    char path[64], target[sizeof expected - 1];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", source->pid, source->file);
    if (readlink(path, target, sizeof target) != sizeof target ||
        memcmp(target, expected, sizeof target) != 0) {
        return -1;
    }
    return open(path, O_RDWR | O_CLOEXEC);
}

/* From the start of the header's page to the span. */
static size_t lead_of(const zs_export_t *source)
{
    return GAP + (source->offset - GAP) % (size_t)getpagesize();
}

static void unmap(const zs_import_t *import)
{
    size_t lead = lead_of(&import->source);
    munmap(import->hidden - lead, lead + import->source.bytes);
}

CUresult zs_import_open(const zs_export_t *source, zs_import_t *import)
{
    if (source->token == 0 || source->host != this_host() || !zs_is_device(source->device) ||
        source->offset < GAP || source->offset >= arena_bytes ||
        source->bytes > arena_bytes - source->offset) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (source->pid == getpid()) {
        return CUDA_ERROR_INVALID_CONTEXT;
    }
    int theirs = open_arena_of(source);
    if (theirs < 0) {
        return CUDA_ERROR_INVALID_HANDLE;
    }
    size_t lead = lead_of(source);
    char *mapping = mmap(NULL, lead + source->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, theirs,
                         (off_t)(source->offset - lead));
    close(theirs);
    if (mapping == MAP_FAILED) {
        return CUDA_ERROR_MAP_FAILED;
    }
    zs_import_t opened = {*source, mapping + lead};
    if (!zs_import_is_live(&opened)) {
        unmap(&opened);
        return CUDA_ERROR_INVALID_HANDLE;
    }
    zs_header_before(opened.hidden)->importers++;
    *import = opened;
    return CUDA_SUCCESS;
}

bool zs_import_is_live(const zs_import_t *import)
{
    return zs_header_before(import->hidden)->token == import->source.token;
}

void zs_import_close(const zs_import_t *import)
{
    if (zs_import_is_live(import)) {
        zs_header_before(import->hidden)->importers--;
    }
    unmap(import);
}
