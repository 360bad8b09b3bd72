/* The register of live objects. A handle is a serial number and a place in it, not a pointer. */
#include <stdio.h>
#include <stdlib.h>

#include "test/cuda/driver/driver.h"

enum { PLACE_BITS = 24, MOST_LEAKS_SHOWN = 20 };

static zs_object_t **objects;
static size_t places, first_vacancy;

static size_t place_of(uintptr_t handle)
{
    return handle & (((uintptr_t)1 << PLACE_BITS) - 1);
}

void *zs_object_create(const zs_class_t *class, CUcontext context, size_t bytes)
{
    while (first_vacancy < places && objects[first_vacancy]) {
        first_vacancy++;
    }
    if (first_vacancy == places) {
        objects = zs_resized(objects, ++places * sizeof(zs_object_t *));
    }
    zs_object_t *object = zs_zeroed(bytes);
    object->class = class;
    object->context = context;
    object->handle = ++zs_process.counts.creations << PLACE_BITS | first_vacancy;
    objects[first_vacancy] = object;
    zs_process.counts.live_objects++;
    return object;
}

void *zs_object_find(const zs_class_t *class, uintptr_t handle)
{
    zs_object_t *object = place_of(handle) < places ? objects[place_of(handle)] : NULL;
    if (!object || object->handle != handle || object->class != class || object->released) {
        zs_violation("%#zx is no live %s", (size_t)handle, class->name);
        return NULL;
    }
    return object;
}

void *zs_object_next(const zs_class_t *class, const void *previous)
{
    const zs_object_t *last = previous;
    for (size_t i = last ? place_of(last->handle) + 1 : 0; i < places; i++) {
        if (objects[i] && objects[i]->class == class) {
            return objects[i];
        }
    }
    return NULL;
}

void zs_object_release(zs_object_t *object)
{
    if (!object->released) {
        object->released = true;
        zs_process.counts.live_objects--;
    }
}

void zs_object_destroy(zs_object_t *object)
{
    size_t place = place_of(object->handle);
    objects[place] = NULL;
    if (place < first_vacancy) {
        first_vacancy = place;
    }
    zs_object_release(object);
    if (object->class->clean_up) {
        object->class->clean_up(object);
    }
    free(object);
}

void zs_destroy_objects_of(CUcontext context)
{
    for (size_t i = 0; i < places; i++) {
        if (objects[i] && objects[i]->context == context) {
            zs_object_destroy(objects[i]);
        }
    }
}

void zs_report_object_leaks(size_t *leaks)
{
    for (size_t i = 0; i < places; i++) {
        const zs_object_t *object = objects[i];
        /* A poisoned context refuses to free anything. */
        if (!object || object->released ||
            (object->context && object->context->poison != CUDA_SUCCESS)) {
            continue;
        }
        if (++*leaks <= MOST_LEAKS_SHOWN) {
            fprintf(stderr, ZS_STAND_IN_PREFIX "leak: %s, creation number %zu\n",
                    object->class->name, (size_t)(object->handle >> PLACE_BITS));
        }
    }
}
