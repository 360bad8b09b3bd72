/* A call is one collective, in any of its three forms. */
#ifndef ZS_ENGINE_STATE_CALL_H
#define ZS_ENGINE_STATE_CALL_H

#include "engine/state/checksum.h"
#include "engine/state/team.h"

/* The last is no collective: see guard/hold.h. */
typedef enum { ZS_BLOCKING, ZS_NONBLOCKING, ZS_PERSISTENT, ZS_HOLD } zs_form_t;

/* Only core/ moves a call, and under its team's lock but for the last step. */
typedef enum {
    ZS_CALL_IDLE,      /* the program's. A small call may never leave this state */
    ZS_CALL_POSTING,   /* its poster is copying the input */
    ZS_CALL_HELD,      /* by the guard, or until its stream reaches it */
    ZS_CALL_QUEUED,    /* for wire-up, or for a slot */
    ZS_CALL_PUBLISHED, /* its header is out, and the others' are not all there */
    ZS_CALL_RUNNING,   /* its poster's if that waits, or else whoever's takes it from the team */
    ZS_CALL_PARKED,    /* for a turn, or for room in the window */
    ZS_CALL_ENDED      /* the output is complete, but the program has yet to be told */
} zs_call_state_t;

/* docs/architecture.md draws these. */
static inline bool zs_call_may_move(zs_call_state_t from, zs_call_state_t to)
{
#define TO(state) 1U << ZS_CALL_##state
    static const unsigned next[] = {
        [ZS_CALL_IDLE] = TO(POSTING),
        [ZS_CALL_POSTING] = TO(HELD) | TO(QUEUED) | TO(PUBLISHED) | TO(ENDED),
        [ZS_CALL_HELD] = TO(QUEUED) | TO(RUNNING) | TO(ENDED),
        [ZS_CALL_QUEUED] = TO(HELD) | TO(PUBLISHED) | TO(ENDED),
        [ZS_CALL_PUBLISHED] = TO(HELD) | TO(RUNNING) | TO(ENDED),
        [ZS_CALL_RUNNING] = TO(HELD) | TO(QUEUED) | TO(PARKED) | TO(ENDED),
        [ZS_CALL_PARKED] = TO(QUEUED) | TO(RUNNING) | TO(ENDED),
        [ZS_CALL_ENDED] = TO(IDLE)};
#undef TO

    return next[from] >> to & 1;
}

/* A call may take several attempts, with a header each. This is what the present one says. */
typedef enum {
    ZS_SAYS_READY,
    ZS_SAYS_RETRY,  /* the guard holds the call here */
    ZS_SAYS_CLOSING /* only how this rank's work went */
} zs_says_t;

/* Where a call's input is read. */
typedef enum {
    ZS_FROM_BUFFER,
    ZS_FROM_COPY,          /* so the program may change the send buffer */
    ZS_FROM_CHECKED_BUFFER /* there was no room for that copy: see checksum.h */
} zs_input_source_t;

typedef enum { ZS_LATCH_SHUT, ZS_LATCH_OPEN, ZS_LATCH_TAKEN } zs_latch_t;

enum { ZS_NOBODY = -1 };

/* See core/post/replay.h. */
typedef struct {
    const zs_algorithm_t *algorithm;
    bool is_eager; /* then the rest does not count */
    zs_signature_t signature;
    size_t input_bytes;
    size_t payloads, stride; /* where a control block has the inputs of its slots */
    size_t start;            /* of what this rank needs in each input */
    bool is_from_root, shifts_in_place;
    bool is_plain_reduction; /* one run of its kernel, with this trap */
    zs_trap_t trap;
} zs_kept_plan_t;

struct zs_call {
    /* The caller sets these. What they point to lasts as long as the call. */
    zs_team_t *team;
    zs_form_t form;
    zs_status_t fault;    /* if the caller could not make sense of its arguments, all ranks fail */
    bool signed_integers; /* a broadcast's buffer holds nothing else */
    /* The caller clears this when it sets any of these, but for the buffers' origins and
     * `in_place`. */
    bool has_plan;
    zs_task_t task;

    zs_status_t status; /* a request's outcome */

    /* The rest is the engine's. */
    _Atomic zs_call_state_t state;
    uint64_t id;
    zs_list_t link;         /* in the team's queue for its state */
    zs_list_t pending_link; /* among the team's unfinished calls */

    uint64_t attempt; /* 0 or ZS_ATTEMPT_BIT */
    zs_says_t says;
    struct zs_match *match;   /* once the attempt's headers are there */
    struct zs_match *held_in; /* the one that collects them while the call is held */
    zs_block_t *pipe, *mailbox;
    bool has_turn;
    bool is_retried, mismatch_is_told;
    bool is_out_of_order; /* counted as such by its team, until its end */
    bool ran_out;         /* of memory: the fault is this start's, and not the arguments' */

    zs_input_source_t source;
    zs_block_t *whole; /* a copy of the input */
    char *kept_input;  /* one that no other rank reads: from malloc, or in `feed.bucket` */
    struct {
        bool is_on;
        zs_block_t *bucket;
        size_t filled;
        uint64_t ticket;
    } feed; /* see core/post/feed.h */

    /* See device/queues.h. The task's queues, and the rest of this, count only if it `is_used`. */
    struct {
        bool is_used, was_direct, is_counted;
        atomic_bool has_told_error;
        const char *obstacle; /* why this rank has the call staged: see device/staging.h */
        zs_block_t *bucket, *chunks, *signals;
        bool awaits_stream, copies_in_post; /* see device/streams.h */
        const zs_call_t *delays;
        bool is_ahead, is_copier; /* see device/ahead.h */
        zs_block_t *spare_bucket; /* taken before the guard has had its say */

        atomic_bool is_detached, has_told_late_fault, failure_ends_job;
        size_t detached_bytes;
        bool is_monitored, was_seen, is_over, has_warned; /* see device/monitor.h */
        zs_list_t monitor_link;
        struct {
            bool is_offered, is_declined, is_candidate, has_moved_it;
            zs_vote_t vote;
            _Atomic double since; /* the last one was counted */
            zs_list_t link;
        } nccl; /* see device/nccl.h */
        _Atomic zs_latch_t
            latch; /* the last, since it counts for any request: see device/latch.h */
    } device;

    /* See core/leave.h. */
    bool is_stand_in;
    _Atomic(zs_call_t *) principal; /* until it has been let go */

    uint64_t witness; /* see memory/remote.h */
    /* With ZS_ERR_PAIR: a rank whose block is not what this one expects. */
    int odd_sender;
    size_t odd_bytes;

    bool is_repeat;
    bool is_registered; /* among the team's pending gathers */
    zs_entry_t gather;

    /* Its number in the journal. The small path sets it when the guard may be reading it. */
    _Atomic uint64_t record;
    double since;       /* when it was posted */
    atomic_int awaited; /* the rank that its last step waited for, or ZS_NOBODY */
    bool was_reported;  /* as stalled, by this rank */

    /* See watch/stragglers.h. Times are in ticks. */
    struct {
        uint64_t begin;
        uint64_t looks, looked, waited, waited_in_stage;
        uint64_t missing, last; /* the zs_lateness_t of who ends this stage, and of who came last */
    } timing;

    /* See watch/nonfinite.h. The last three count only if the task's reduction points to the
     * evidence. */
    bool must_be_finite;
    zs_evidence_t evidence;
    char tensor_label[ZS_NAME_BYTES], culprits_host[ZS_NAME_BYTES];

    zs_place_t place;
    /* A start that needs a checksum has left the small path, and so has no plan. */
    union {
        zs_checksum_t checksum;
        zs_kept_plan_t plan;
    };
};

static inline size_t zs_call_input_bytes(const zs_call_t *call)
{
    return zs_task_input_bytes(&call->task, call->task.rank);
}

/* Whether its send buffer is to be free once the post returns. */
static inline bool zs_call_copies_input(const zs_call_t *call)
{
    return call->form != ZS_BLOCKING && !call->task.in_place;
}

/* Names a call alike on all its ranks. Its team is ready. */
static inline uint64_t zs_call_key(const zs_call_t *call)
{
    uint64_t key = call->team->key + call->id * UINT64_C(0x9e3779b97f4a7c15);

    return key ? key : 1;
}

static inline uint64_t zs_call_witness(const zs_call_t *call)
{
    return zs_mix(zs_call_key(call), (uint64_t)call->task.rank);
}

/* The input, or the private copy that has taken its place. */
static inline zs_buffer_t zs_call_input(const zs_call_t *call)
{
    if (call->source == ZS_FROM_CHECKED_BUFFER) {
        return zs_checksum_buffer(&call->checksum);
    }
    if (call->device.bucket) {
        return (zs_buffer_t){(uintptr_t)call->device.bucket->data, NULL, call->task.input.queue};
    }
    return call->kept_input ? zs_buffer_of(call->kept_input) : call->task.input;
}

/* Where this rank reads its own input. `shared` is the copy that other ranks' caches take. */
static inline const char *zs_call_own_input(const zs_call_t *call, const char *shared)
{
    return call->source == ZS_FROM_BUFFER && zs_task_input_is_at_hand(&call->task)
               ? zs_buffer_at(call->task.input, 0)
               : shared;
}

static inline bool zs_call_was_refilled(const zs_call_t *call)
{
    return call->source == ZS_FROM_CHECKED_BUFFER && !zs_checksum_holds(&call->checksum);
}

/* All ranks fail, once the call's next header is out. */
static inline void zs_call_run_out(zs_call_t *call)
{
    call->fault = ZS_ERR_MEMORY;
    call->ran_out = true;
}

static inline void zs_call_fence(const zs_call_t *call)
{
    if (call->task.streaming) {
        call->task.streaming->stream_fence();
    }
}

/*
 * Whether a call that fits a slot may end before the others have come: see core/leave.h. A library
 * that tags its calls wants all ranks to hear of a mismatch, and so does fault tolerance. Where
 * devices are in use, the other senders likely need a closing round, even if this one sends
 * nothing.
 */
static inline bool zs_call_may_leave(const zs_call_t *call)
{
    const zs_engine_t *engine = call->team->engine;

    return zs_task_only_sends(&call->task) && call->form != ZS_PERSISTENT && !call->task.type_tag &&
           !call->must_be_finite && !call->task.reduction.user && !engine->runtime.is_revoked &&
           !atomic_load_explicit(&engine->has_used_devices, memory_order_relaxed);
}

/* Says how the ranks' blocks differ, in place of their sizes. */
static inline zs_signature_t zs_call_odd_pair(const zs_call_t *call)
{
    zs_signature_t signature = zs_signature_of(&call->task, ZS_ERR_PAIR);
    uint32_t type = call->task.received_type - 1;

    signature.bytes = zs_task_received_from(&call->task, call->odd_sender).bytes;
    signature.sent = call->odd_bytes;
    signature.sender = (uint64_t)call->odd_sender;
    signature.type = type < ZS_TYPE_OTHER ? type : ZS_TYPE_OTHER;
    return signature;
}

/* By this rank's own arguments, as it must before the headers have matched. */
static inline zs_plan_t zs_call_plan(const zs_call_t *call)
{
    return zs_plan(&call->task, &call->team->terms, (zs_offers_t){.bytes = call->task.bytes});
}

#endif
