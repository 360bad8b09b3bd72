/* memory/cuda/ is device memory. This is what zshard-info asks of the driver. */
#ifndef ZS_MEMORY_CUDA_SURVEY_H
#define ZS_MEMORY_CUDA_SURVEY_H

#include <stdbool.h>
#include <stddef.h>

enum { ZS_MOST_SURVEYED_DEVICES = 64 };

typedef struct {
    char name[128];
    int capability; /* 90 is sm_90 */
    size_t bytes;
} zs_surveyed_device_t;

typedef struct {
    int driver;      /* 12040 is CUDA 12.4, and 0 is no driver */
    bool is_whole;   /* it has all that zshard calls */
    char error[128]; /* empty also where there is no device */
    int device_count;
    zs_surveyed_device_t devices[ZS_MOST_SURVEYED_DEVICES];
} zs_cuda_survey_t;

/* The version that built the kernels, or 0 in a build without CUDA. */
extern const int zs_cuda_toolkit;

/* `found` starts as all zeroes. Starts the driver, but makes no context. */
void zs_cuda_survey(zs_cuda_survey_t *found);

#endif
