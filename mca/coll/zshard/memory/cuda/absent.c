/* Takes the place of this folder in a build without CUDA. */
#include "memory/device.h"

const zs_device_memory_t *zs_device_memory(void)
{
    return NULL;
}
