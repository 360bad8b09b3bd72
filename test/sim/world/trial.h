/* A trial is one rank's call, with buffers of its own, checked against the model. */
#ifndef ZS_SIM_TRIAL_H
#define ZS_SIM_TRIAL_H

#include "test/sim/world/model.h"

typedef struct zs_sim_trial zs_sim_trial_t;

/* Describes the call, as component/args/arguments.c would, and initialises a request. */
zs_sim_trial_t *zs_sim_trial_create(zs_sim_comm_t *comm, const zs_sim_spec_t *spec);
/* A gather into the output of `first`, which must outlive it. Neither touches the output itself. */
zs_sim_trial_t *zs_sim_trial_repeat(zs_sim_trial_t *first, zs_form_t form, uint64_t changed);
void zs_sim_trial_destroy(zs_sim_trial_t *trial);
zs_call_t *zs_sim_trial_call(zs_sim_trial_t *trial);

/*
 * Runs a blocking call, or posts a request, with new data each time. It then spoils the send
 * buffer, unless the engine has ever said that it has no bucket.
 */
void zs_sim_trial_start(zs_sim_trial_t *trial);
/* Makes no progress, and leaves the call pending. */
bool zs_sim_trial_is_complete(const zs_sim_trial_t *trial);
zs_status_t zs_sim_trial_wait(zs_sim_trial_t *trial);
/* The call must have succeeded, and have written its result and nothing else. */
void zs_sim_trial_check(const zs_sim_trial_t *trial);
/* Whatever its result, it must have written nothing just outside its output. */
void zs_sim_trial_check_margins(const zs_sim_trial_t *trial);
/* Of the output, holes included. */
uint64_t zs_sim_trial_hash(const zs_sim_trial_t *trial);
/* Overwrites the output, as a program does that reuses it. */
void zs_sim_trial_spoil_output(zs_sim_trial_t *trial);

/* Creates and starts. */
zs_sim_trial_t *zs_sim_post(zs_sim_comm_t *comm, const zs_sim_spec_t *spec);
/* Waits, checks and destroys. */
void zs_sim_finish(zs_sim_trial_t *trial);
/* Both. A persistent request runs twice. */
void zs_sim_call(zs_sim_comm_t *comm, const zs_sim_spec_t *spec);

#endif
