/* Gives an algorithm its blocks and links, steps it, and takes them back. */
#ifndef ZS_ENGINE_RUN_MOVEMENT_H
#define ZS_ENGINE_RUN_MOVEMENT_H

#include "engine/run/run.h"

/* Finds the inputs that lie whole in memory. Returns the offers that all local ranks made. */
unsigned zs_movement_open_inputs(zs_call_t *call);
/* Those that were offered. This cannot fail: their segments were mapped at wire-up. */
void zs_movement_open_pipes(zs_call_t *call);
/* Plans and begins the algorithm, once the execution has its `bytes` and `chunk_bytes`. */
zs_result_t zs_movement_start(zs_call_t *call);
zs_result_t zs_movement_step(zs_call_t *call);
zs_result_t zs_movement_await_readers(zs_call_t *call);
/* No pipe is in use. */
zs_result_t zs_movement_end(zs_call_t *call);
/* Cleans the algorithm up, if it has begun. */
void zs_movement_stop(zs_call_t *call);

/* short_bcast.c: the last step of a call whose ranks agreed. `root_bytes` is the true size. */
zs_status_t zs_call_settle(const zs_call_t *call, size_t root_bytes);

#endif
