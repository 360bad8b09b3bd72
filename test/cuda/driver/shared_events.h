/*
 * The state of an interprocess event. Its work stays as late as any other: a process that needs it
 * asks for it, and a thread of the recording process runs it.
 */
#ifndef ZS_TEST_CUDA_DRIVER_SHARED_EVENTS_H
#define ZS_TEST_CUDA_DRIVER_SHARED_EVENTS_H

#include "test/cuda/driver/arena.h"
#include "test/cuda/driver/work.h"

typedef struct zs_shared_event zs_shared_event_t;

/* NULL if the arena is full. */
zs_shared_event_t *zs_shared_event_create(void);
zs_export_t zs_shared_event_export(const zs_shared_event_t *event, CUdevice device);
CUresult zs_shared_event_open(const zs_export_t *source, zs_shared_event_t **event);
/* It lasts until queued work is done with it. */
void zs_shared_event_drop(zs_shared_event_t *event);
/* Whether this is an import whose exporter has destroyed it. */
bool zs_shared_event_is_orphan(const zs_shared_event_t *event);

void zs_shared_event_record(zs_shared_event_t *event, zs_queue_t *queue);
/* These concern the latest record by any process. */
bool zs_shared_event_query(zs_shared_event_t *event);
void zs_shared_event_wait(zs_shared_event_t *event);
void zs_shared_event_submit_wait(zs_shared_event_t *event, zs_queue_t *queue);

#endif
