/*
 * memory/ copies and reduces bytes. A buffer is worked on where its first byte lies, but a datatype
 * of addresses can lead anywhere. This checks that it stays on the host, or in one context.
 */
#ifndef ZS_MEMORY_LOCATION_H
#define ZS_MEMORY_LOCATION_H

#include "memory/device.h"

enum { ZS_LOCATION_REGIONS = 64 };

/* Set the first three members, and leave the rest zero. */
typedef struct {
    const zs_device_memory_t *memory;
    const zs_device_t *device; /* NULL for the host */
    zs_device_error_t *error;
    uintptr_t regions[ZS_LOCATION_REGIONS]; /* the last bytes of some that are known to lie there */
} zs_location_t;

/* Sets the error unless all `bytes` lie there. A buffer without a layout passes. */
void zs_location_check(zs_location_t *location, zs_buffer_t buffer, size_t bytes);

#endif
