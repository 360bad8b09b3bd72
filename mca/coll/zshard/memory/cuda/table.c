#include "memory/cuda/queue.h"

const zs_device_memory_t zs_cuda_memory = {.device_of = zs_cuda_device_of,
                                           .open_queue = zs_cuda_open_queue,
                                           .follow = zs_cuda_follow,
                                           .is_due = zs_cuda_is_due,
                                           .lead = zs_cuda_lead,
                                           .close_queue = zs_cuda_close_queue,
                                           .read = zs_cuda_read,
                                           .start_read = zs_cuda_start_read,
                                           .write = zs_cuda_write,
                                           .fill = zs_cuda_fill,
                                           .reduce = zs_cuda_reduce,
                                           .has_kernels = zs_cuda_has_kernels,
                                           .can_reduce = zs_cuda_can_reduce,
                                           .stage = zs_cuda_stage,
                                           .mark = zs_cuda_mark,
                                           .has_passed = zs_cuda_has_passed,
                                           .finish = zs_cuda_finish,
                                           .free_bytes = zs_cuda_free_bytes,
                                           .allocate = zs_cuda_allocate,
                                           .free = zs_cuda_free,
                                           .share = zs_cuda_share,
                                           .map = zs_cuda_map,
                                           .pin = zs_cuda_pin,
                                           .unmap = zs_cuda_unmap,
                                           .unpin = zs_cuda_unpin,
                                           .enter = zs_cuda_enter,
                                           .leave = zs_cuda_leave,
                                           .close = zs_cuda_close};

const zs_device_memory_t *zs_device_memory(void)
{
    return zs_cuda_load() ? &zs_cuda_memory : NULL;
}
