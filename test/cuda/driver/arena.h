/*
 * The space of device addresses. None can be touched: the bytes behind them are in a hidden mapping
 * of one nameless file, which other processes open through /proc and which no crash leaves behind.
 */
#ifndef ZS_TEST_CUDA_DRIVER_ARENA_H
#define ZS_TEST_CUDA_DRIVER_ARENA_H

#include <stdatomic.h>

#include "test/cuda/driver/driver.h"

/* Lies in the hidden gap before each span, where processes that share the span all see it. */
typedef struct {
    _Atomic uint64_t token; /* that of the span's export, or 0 */
    _Atomic uint64_t importers;
} zs_span_header_t;

/* What an IPC handle holds. It has no padding, because callers compare handles byte by byte. */
typedef struct {
    uint64_t token, host, offset, bytes;
    int32_t pid, file, device, unused;
} zs_export_t;

/* A span of another process, mapped in this one. */
typedef struct {
    zs_export_t source;
    char *hidden;
} zs_import_t;

void zs_arena_open(void);
bool zs_arena_contains(uint64_t address);
/* Takes the lowest span that fits, so addresses are soon used again. Returns 0 if none does. */
uint64_t zs_arena_take(size_t bytes, size_t alignment);
void zs_arena_give_back(uint64_t address);
char *zs_arena_hidden(uint64_t address);
zs_span_header_t *zs_header_before(char *hidden);
/* Fresh memory holds no zeroes, as far as that is cheap. */
void zs_fill_with_garbage(char *memory, size_t bytes);

zs_export_t zs_arena_export(uint64_t address, size_t bytes, CUdevice device);
CUresult zs_import_open(const zs_export_t *source, zs_import_t *import);
/* False once the exporter has given the span back. */
bool zs_import_is_live(const zs_import_t *import);
void zs_import_close(const zs_import_t *import);

#endif
