/* engine/ runs a call's life. A call is one collective, in any of its three forms. */
#ifndef ZS_ENGINE_CALL_H
#define ZS_ENGINE_CALL_H

#include "engine/arena.h"
#include "engine/checksum.h"
#include "engine/guard.h"
#include "engine/signature.h"
#include "engine/table.h"

/* The last is no collective: see hold.h. */
typedef enum { ZS_BLOCKING, ZS_NONBLOCKING, ZS_PERSISTENT, ZS_HOLD } zs_form_t;

typedef enum {
    ZS_CALL_WAITING,  /* the team's, under its lock */
    ZS_CALL_RUNNABLE, /* a blocking call's own thread's, or whoever takes it from `runnable` */
    ZS_CALL_DONE
} zs_call_state_t;

enum { ZS_NOBODY = -1 };

/* See feed.c. */
typedef struct {
    zs_block_t *bucket;
    size_t filled;
    uint64_t ticket;
} zs_feed_t;

struct zs_call {
    /* The caller sets these. What they point to lasts as long as the call. */
    zs_team_t *team;
    zs_form_t form;
    zs_status_t fault;    /* if the caller could not make sense of its arguments, all ranks fail */
    bool signed_integers; /* a broadcast's buffer holds nothing else */
    zs_task_t task;

    zs_status_t status; /* a request's outcome */

    /* The rest is the engine's. */
    _Atomic zs_call_state_t state;
    uint64_t id;
    uint64_t attempt;       /* 0 or ZS_ATTEMPT_BIT */
    zs_list_t link;         /* in the team's queue for its state */
    zs_list_t pending_link; /* among the team's unfinished calls */
    zs_block_t *whole;      /* a copy of the input */
    char *kept_input;       /* one that no other rank reads: from malloc, or in `feed.bucket` */
    bool frees_input;       /* the program may have changed it since it was copied */
    bool has_checksum;      /* in place of any copy */
    zs_block_t *pipe, *mailbox;
    bool is_posting; /* its poster has let go of the lock to fill its bucket */
    bool is_fed;
    zs_feed_t feed;
    bool has_turn;
    bool is_retried, mismatch_is_told;
    bool ran_out;      /* of memory: the fault is this start's, and not the arguments' */
    bool was_reported; /* as stalled, by this rank */
    struct zs_match *match;
    bool is_finished; /* under the team's lock: the output is complete */

    /* See on_device.h. The task's queues count only while it uses a device. */
    bool uses_device, was_direct, is_closing, has_told_of_device;
    zs_block_t *device_bucket, *device_chunks;
    /* See streams.h. These too count only while it uses a device. */
    bool awaits_stream, copies_in_post;
    const zs_call_t *delays;

    bool is_repeat;
    bool is_registered; /* among the team's pending gathers */
    zs_entry_t gather;
    struct zs_repeat *repeat;

    /* Its number in the journal. The straight line sets it when the guard may be reading it. */
    _Atomic uint64_t record;
    double since;       /* when it was posted */
    atomic_int awaited; /* the rank that its last step waited for, or ZS_NOBODY */

    bool asks_retry; /* its header for this attempt does */
    bool is_held; /* under the team's lock: the guard keeps its header back */
    struct zs_match *held_in;
    zs_place_t place;

    zs_checksum_t checksum;
};

/* Runs a blocking call to its end. */
zs_status_t zs_call_run(zs_call_t *call);

/* Once for a request, in the order in which the program made it. */
void zs_call_init(zs_call_t *call);
/*
 * Starts a request, and never waits for a peer. The runtime's `complete` follows, perhaps at once.
 * A persistent request may then be posted again.
 */
void zs_call_post(zs_call_t *call);
/* The request is complete, or was never posted, and is about to be freed. */
void zs_call_forget(zs_call_t *call);

#endif
