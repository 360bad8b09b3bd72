/* A step is a call on a rank's heap of 32-bit words, where it may meet other calls. */
#ifndef ZS_SIM_STEP_H
#define ZS_SIM_STEP_H

#include "test/sim/world/world.h"

/* In words. The stride is 1 or 2; 0 means 1. */
typedef struct {
    size_t start, stride;
} zs_sim_place_t;

/* Reductions are sums. A broadcast's root reads `output`. */
typedef struct {
    zs_collective_t collective;
    zs_form_t form;
    int team; /* in a script */
    int root;
    size_t count; /* words in a shard, or in a tensor that has no shards */
    bool in_place;
    bool is_list; /* of two tensors on end: for a gather or an allreduce without strides */
    zs_sim_place_t input, output;
} zs_sim_step_t;

typedef struct {
    size_t start, stride, count;
} zs_sim_span_t;

zs_sim_span_t zs_sim_step_input(const zs_sim_step_t *step, int rank, int ranks);
zs_sim_span_t zs_sim_step_output(const zs_sim_step_t *step, int ranks);

/* Differs between ranks and between words. */
static inline uint32_t zs_sim_first_word(int rank, size_t index)
{
    return (uint32_t)zs_sim_mix((uint64_t)rank, index);
}

/* Holds the first words. The caller frees it. */
uint32_t *zs_sim_heap_create(int rank, size_t words);

zs_sim_request_t *zs_sim_step_create(zs_sim_comm_t *comm, const zs_sim_step_t *step,
                                     const uint32_t *heap);
/* Runs a blocking call, or posts a request. */
void zs_sim_step_start(zs_sim_request_t *request);
void zs_sim_step_wait(zs_sim_request_t *request, zs_status_t expected);
void zs_sim_step_destroy(zs_sim_request_t *request);

/* Creates and starts. */
zs_sim_request_t *zs_sim_step_post(zs_sim_comm_t *comm, const zs_sim_step_t *step,
                                   const uint32_t *heap);
/* Waits and destroys. */
void zs_sim_step_finish(zs_sim_request_t *request, zs_status_t expected);

#endif
