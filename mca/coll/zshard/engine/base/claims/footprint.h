/* A footprint is a task's input or output, as strided ranges. */
#ifndef ZS_ENGINE_BASE_CLAIMS_FOOTPRINT_H
#define ZS_ENGINE_BASE_CLAIMS_FOOTPRINT_H

#include "algorithms/task.h"
#include "engine/base/claims/range.h"

typedef struct {
    const zs_task_t *task;
    bool output;
} zs_footprint_t;

/* Evenly spaced elements. Without a layout, each is `size` bytes on end. */
typedef struct {
    zs_buffer_t buffer;
    size_t size, count;
    ptrdiff_t extent;
} zs_elements_t;

/* Yields a footprint's ranges without allocating. They come in no order, and may overlap. */
typedef struct {
    zs_footprint_t footprint;
    int rank; /* the first whose shard is still to come */
    zs_elements_t elements;
    size_t runs_left;
    zs_range_t range; /* comes `repeats` more times, `shift` apart */
    size_t repeats, shift;
} zs_walk_t;

static inline size_t zs_footprint_bytes(zs_footprint_t footprint)
{
    const zs_task_t *task = footprint.task;

    return footprint.output ? zs_task_output_bytes(task) : zs_task_input_bytes(task, task->rank);
}

static inline zs_buffer_t zs_footprint_buffer(zs_footprint_t footprint)
{
    return footprint.output ? footprint.task->output : footprint.task->input;
}

/* Whether its shards lie on end, as the elements of a single buffer do. */
static inline bool zs_footprint_is_one_buffer(zs_footprint_t footprint)
{
    const zs_task_t *task = footprint.task;

    return !footprint.output || !zs_task_gathers(task) ||
           (!task->in_place && !task->displacements && !task->shards.starts &&
            !task->output.layout && task->spacing == (ptrdiff_t)task->shards.largest);
}

/* From the lowest byte to the highest of a footprint that has any. It looks at no runs. */
zs_range_t zs_footprint_hull(zs_footprint_t footprint);

void zs_walk_start(zs_walk_t *walk, zs_footprint_t footprint);
/* False at the end. */
bool zs_walk_next(zs_walk_t *walk, zs_range_t *range);

#endif
