/*
 * engine/ runs a call's life. A team is a communicator's state, and this is what the engine's files
 * share about it. In the order of a call's life:
 *
 *   call.c      posts it, and finishes it
 *   guard.c     holds it while an earlier call conflicts; cycle.c ends waits that go in a circle
 *   vote.c      does what the guard decides; hold.c puts the program's own ranges there
 *   streams.c   holds it while the program's stream has yet to reach it
 *   bucket.c    copies its input, unless feed.c finds all ranks ready to take it at once
 *   checksum.c  notices a refill of the input, if there was no room for that copy
 *   repeat.c    finds what a repeated gather need not write
 *   contact.c   lets the ranks map each other, in the team's first call
 *   publish.c   writes its header
 *   match.c     finds the other ranks' headers, and serves a small call from the slots
 *   meeting.c   copies the headers of any other
 *   execute.c   runs it from that copy, on one host
 *   across.c    or on many, after agreement.c has joined the hosts' summaries of their headers
 *   turn.c      finds it a pipe, if some rank had none to offer
 *   stay.c      keeps its data on the devices, if all ranks can; on_device.h has the rest of that
 *   closing.c   lets every rank know whether every device has done its work, on unchanged inputs
 *
 * Control blocks, headers and matches are among the ranks of one host, each of which has a local rank there.
 */
#ifndef ZS_ENGINE_TEAM_H
#define ZS_ENGINE_TEAM_H

#include "algorithms/doubling.h"
#include "engine/board.h"
#include "engine/call.h"
#include "engine/process.h"

typedef enum { ZS_TEAM_UNMET, ZS_TEAM_READY, ZS_TEAM_UNREACHABLE, ZS_TEAM_ALONE } zs_team_state_t;

typedef struct {
    zs_control_t *control;
    zs_tl_peer_t *peer; /* NULL for this rank */
    uint64_t read;      /* of its headers, while the team is `crossed` */
} zs_member_t;

struct zs_team {
    zs_engine_t *engine;
    void *comm;
    const char *name;
    uint32_t label; /* the same on all ranks even before wire-up, but not unique for good */
    int rank, ranks;
    int neighbours; /* ranks on this machine */
    zs_lock_t lock; /* over all below, but for what says otherwise */
    _Atomic zs_team_state_t state;
    /* These six are settled at wire-up. */
    int local_rank, local_size;
    zs_tuning_t tuning; /* with nothing left ZS_AUTO */
    zs_hosts_t *hosts;  /* NULL if there is just one */
    size_t whole_limit; /* of allreduce */
    uint64_t key;       /* names the team alike on all its ranks */

    uint64_t sequence;   /* of blocking and nonblocking calls */
    uint64_t inits;      /* the sequence of persistent requests */
    unsigned posts;      /* of any form */
    size_t unfinished;   /* calls */
    zs_list_t pending;   /* those, oldest first */
    size_t out_of_order; /* persistent requests and held calls: ranks may differ in their order */
    zs_list_t unsent;    /* calls that have no slot yet */
    zs_list_t runnable;  /* requests whose match can go on */
    zs_table_t gathers;  /* pending ones, by output */

    /* Counts of this rank's headers, each at most the next. */
    uint64_t checked; /* all ranks' headers for the call have been read */
    uint64_t served;  /* the call no longer waits for headers: a broadcast may leave early */
    uint64_t published;
    uint64_t writable;           /* there is known to be a slot for each */
    zs_call_t *owners[ZS_SLOTS]; /* of the headers not yet served */
    int seen;                    /* ranks known to have written header `checked` */
    bool crossed;                /* the ranks' headers have come in different orders */
    zs_table_t matches;         /* that lack headers, by id */
    struct zs_match *spare_match;

    struct {
        zs_list_t queue;
        uint64_t count;
        bool is_taken;
        zs_link_t *from, *to; /* the first ranks of the hosts before and after */
        zs_message_t inbound;
    } turns;

    zs_list_t window;        /* agreements under way, by id: see agreement.c */
    zs_list_t beyond_window; /* calls, by id too */
    uint64_t window_end;
    struct {
        atomic_bool is_claimed,
            is_unheeded; /* the rest is written between the two, under no lock */
        bool is_news;
        double tells_until; /* for whoever has cleared `is_unheeded` */
        int rank;
        zs_tl_error_t reason;
    } loss;
    /* Told by a rank that finished wire-up first. Under the engine's lock. */
    struct {
        uint64_t key;
        int rank;
        zs_tl_error_t reason;
    } early_loss;

    zs_block_t *control, *reserve;
    zs_stores_habit_t stores;   /* under no lock */
    bool has_staging;           /* the other ranks have mapped it */
    atomic_bool is_wiring_up; /* whoever sets this owns `wireup`, and holds no lock */
    struct zs_wireup *wireup;

    const zs_call_t *reported; /* as stalled, by this rank */
    uint64_t reported_hash;
    atomic_bool has_moved; /* since the watchdog last looked; under no lock */
                           /* These are for whoever has the team off the busy list. */
    double moved_at, looked_at, next_look;
    bool has_had_grace;

    char *last_error; /* see message.h */

    bool listed, closed;
    zs_list_t busy_link, member; /* under the engine's lock */

    /* An entry a local rank. The first two are scratch. */
    const zs_signature_t **signatures;
    const void **inputs;
    zs_member_t members[];
};

static inline bool zs_team_is_ready(const zs_team_t *team)
{
    /* Pairs with the release in contact.c, for callers that hold no lock. */
    return atomic_load_explicit(&team->state, memory_order_acquire) == ZS_TEAM_READY;
}

static inline int zs_team_rank_at(const zs_team_t *team, int local_rank)
{
    return team->hosts ? zs_hosts_rank(team->hosts, team->hosts->own, local_rank) : local_rank;
}

/* For a block that may have been taken before wire-up, with a flag for each neighbour. */
static inline void zs_team_retire(const zs_team_t *team, zs_block_t *block)
{
    block->readers = team->local_size;
    block->user = team->key;
    zs_block_retire(block);
}

static inline uint64_t zs_mix(uint64_t seed, uint64_t number)
{
    uint64_t mixed = (seed ^ seed >> 31) * UINT64_C(0xbf58476d1ce4e5b9) +
                     (number + 1) * UINT64_C(0x9e3779b97f4a7c15);

    mixed = (mixed ^ mixed >> 32) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 29;
}

static inline size_t zs_call_input_bytes(const zs_call_t *call)
{
    return zs_task_input_bytes(&call->task, call->task.rank);
}

/* Names a call alike on all its ranks. Its team is ready. */
static inline uint64_t zs_call_key(const zs_call_t *call)
{
    uint64_t key = call->team->key + call->id * UINT64_C(0x9e3779b97f4a7c15);

    return key ? key : 1;
}

/* engine.c. Needs the team's lock. */
void zs_engine_list_team(zs_team_t *team);

/* Makes sure that Open MPI's progress reaches the team while it has work. Needs the lock. */
static inline void zs_team_keep_advancing(zs_team_t *team)
{
    if (!team->listed && !team->closed &&
        (team->unfinished > 0 || team->checked < team->published)) {
        zs_engine_list_team(team);
    }
}

/* team.c */
void zs_team_destroy(zs_team_t *team);
/* The part of that which other ranks wait for. The team has no unfinished call. */
void zs_team_leave(zs_team_t *team);
/* Advances all the team's calls but a blocking one's match. Returns whether anything happened. */
bool zs_team_progress(zs_team_t *team);
/* Publishes and matches. Needs the lock; calls that end go to `ended`, for zs_calls_complete(). */
bool zs_team_advance(zs_team_t *team, zs_list_t *ended);

/* call.c */
/* Publishes the call's header, or queues it for a slot. Needs the lock. */
void zs_call_enqueue(zs_call_t *call);
/* Runs and ends a call of a team of one. Takes the lock. */
void zs_call_run_alone(zs_call_t *call, zs_list_t *ended);
/* Hands a waiting call to whoever runs it. Needs the lock. */
void zs_call_wake(zs_call_t *call);

/* ending.c */
/* The output is complete, and the call holds no block. Needs the lock. */
void zs_call_end(zs_call_t *call, zs_status_t status, zs_list_t *ended);
/* Tells the program. Needs no lock to be held. */
void zs_calls_complete(zs_list_t *ended);
/* The last part of that. */
void zs_call_announce(zs_call_t *call);

/* All ranks fail, once the call's next header is out. */
static inline void zs_call_run_out(zs_call_t *call)
{
    call->fault = ZS_ERR_MEMORY;
    call->ran_out = true;
}

/* bucket.c. Sets `frees_input` or `has_checksum`. Needs no lock to be held. */
void zs_call_fill_bucket(zs_call_t *call);
/* The same in steps, for an input on the host. Without a bucket, the part goes to the checksum. */
void zs_call_take_bucket(zs_call_t *call);
void zs_call_fill_part(zs_call_t *call, const zs_block_t *bucket, size_t start, size_t end);
void zs_call_fence_bucket(const zs_call_t *call);
/*
 * For a held call with a checksum, whose input a call that has passed it will write. Those bytes
 * are left to another copy action. Needs the guard's lock.
 */
void zs_call_reopen_checksum(zs_call_t *call);

static inline bool zs_call_was_refilled(const zs_call_t *call)
{
    return call->has_checksum && !zs_checksum_holds(&call->checksum);
}

/* feed.c. The first needs the lock, and a free slot. The others need no lock to be held. */
bool zs_feed_applies(const zs_call_t *call);
/* Fills a bucket, or sets `is_fed`. `ticket` is that of the header to come. */
void zs_feed_begin(zs_call_t *call, uint64_t ticket);
/* Once the call is enqueued. It ends here, or its send buffer is free. */
void zs_feed_run(zs_call_t *call);

/* vote.c. These need the team's lock. */
/* Enters a call that must wait for the guard. */
void zs_vote_defer(zs_call_t *call, zs_list_t *actions);
/* The team has turned out to have many hosts. */
void zs_vote_contest_held(zs_team_t *team);
/* Gives a call whose retry request will never be answered back to the guard. */
void zs_vote_take_back(zs_call_t *call, zs_list_t *actions);
/* Drops the call's match. It is then the caller's to enqueue. */
void zs_vote_next_attempt(zs_call_t *call);

/* These need no lock to be held. */
/* `last` is the call whose end brought these actions, if one did. */
void zs_vote_do_actions(zs_list_t *actions, const zs_call_t *last, zs_list_t *ended);
bool zs_vote_refuse_one(zs_engine_t *engine);
/* On one host: whether the call's match lets it run. If not, it is no longer the caller's. */
bool zs_vote_count(zs_call_t *call);
/* Takes back what the call's header offered, which no rank reads any more. */
void zs_vote_withdraw(zs_call_t *call);
/* Both start another attempt: after a retry request, and at once. */
void zs_vote_retry(zs_call_t *call, const zs_retry_request_t *retry_request);
void zs_vote_again(zs_call_t *call);

/* short_bcast.c: what a receiver does when the root's size is not its own. */
zs_status_t zs_short_bcast(const zs_call_t *call, size_t root_bytes);

static inline void zs_call_fence(const zs_call_t *call)
{
    if (call->task.streaming) {
        call->task.streaming->stream_fence();
    }
}

/* The last step of a call whose ranks agreed. `bytes` is the tensor's true size. */
static inline zs_status_t zs_call_settle(const zs_call_t *call, size_t bytes)
{
    zs_call_fence(call);
    return bytes == call->task.bytes ? ZS_OK : zs_short_bcast(call, bytes);
}

/* contact.c. Holds no lock. */
bool zs_wireup_progress(zs_team_t *team);
void zs_wireup_destroy(zs_team_t *team);
/* Marks the ranks not yet heard from, and returns whether there are any. May hold the lock. */
bool zs_wireup_awaited(zs_team_t *team, bool *awaited);

/* publish.c. These two need no lock, and are apart from feed.c so that a simulation can step in. 0
 * is no ticket. */
void zs_team_show_posting(const zs_team_t *team, uint64_t ticket);
bool zs_team_all_are_posting(const zs_team_t *team, uint64_t ticket);
/* The rest do. */
bool zs_team_find_slots(zs_team_t *team);
void zs_call_publish(zs_call_t *call);
/* For the straight line: sets `whole`, if there is an input. False if that memory is used up. */
bool zs_call_take_staging(zs_call_t *call);
zs_signature_t zs_call_publish_eager(zs_call_t *call);
/* Adds what that left out, and a post must copy before it returns. */
void zs_call_stage_own_shard(const zs_call_t *call);
/* NULL if the process's staging memory is used up. */
zs_block_t *zs_call_take_pipe(const zs_call_t *call);

static inline bool zs_team_has_slot(zs_team_t *team)
{
    return team->published < team->writable || zs_team_find_slots(team);
}

static inline const zs_algorithm_t *zs_call_algorithm(const zs_call_t *call)
{
    return zs_algorithm_for(&call->task, call->team->whole_limit);
}

/* Across hosts: whether, by this rank's own size, the data travels with the agreement. */
static inline bool zs_call_rides_agreement(const zs_call_t *call)
{
    return zs_doubling_applies(&call->task, call->team->hosts, call->task.bytes);
}

/* Whether every rank's input can travel in its slot. */
static inline bool zs_call_is_small(const zs_call_t *call)
{
    return zs_task_largest_input(&call->task) <= ZS_SLOT_PAYLOAD &&
           (call->team->hosts ? zs_call_rides_agreement(call)
                              : zs_call_algorithm(call)->direct != NULL);
}

/* Or else, on one host: whether copying each beside its header beats starting a pipeline. */
static inline bool zs_call_is_eager(const zs_call_t *call)
{
    /* Only in a pipeline do a broadcast's root and its receivers copy at the same time. */
    const size_t most_for_bcast = 64 << 10;
    size_t bytes = zs_task_largest_input(&call->task);

    /* A larger device buffer has not waited for the program's kernels: see on_device.c. */
    return bytes <= call->team->tuning.eager_size &&
           (call->task.collective != ZS_BCAST || bytes <= most_for_bcast) &&
           (!call->uses_device || bytes <= ZS_DOUBLING_GATHER_BYTES);
}

/* Completes the next slot, and shows it to all ranks. */
static inline void zs_call_seal(zs_call_t *call, zs_signature_t signature)
{
    zs_team_t *team = call->team;
    zs_slot_t *slots = team->members[team->local_rank].control->slots;
    uint64_t index = team->published++;

    slots[index % ZS_SLOTS].header.id = call->id | call->attempt;
    slots[index % ZS_SLOTS].header.signature = signature;
    atomic_store_explicit(&slots[index % ZS_SLOTS].ticket, index + 1, memory_order_release);
    team->owners[index % ZS_SLOTS] = call;
    zs_prefetch_to_write(&slots[(index + 1) % ZS_SLOTS]);
}

/* The input, or the private copy that has taken its place. */
static inline zs_buffer_t zs_call_input(const zs_call_t *call)
{
    if (call->has_checksum) {
        return zs_checksum_buffer(&call->checksum);
    }
    if (call->device_bucket) {
        return (zs_buffer_t){(uintptr_t)call->device_bucket->data, NULL, call->task.input.queue};
    }
    return call->kept_input ? zs_buffer_of(call->kept_input) : call->task.input;
}

/* Copies the input to the next slot. Returns the signature to seal that with. */
static inline zs_signature_t zs_call_fill_slot(const zs_call_t *call, const zs_buffer_t *input)
{
    zs_team_t *team = call->team;
    zs_signature_t signature = zs_signature_of(&call->task, ZS_OK);
    char *payload =
        zs_control_payload(team->members[team->local_rank].control, team->published, signature.bytes);

    signature.offer = ZS_OFFER_INLINE;
    zs_buffer_read(*input, 0, payload, zs_call_input_bytes(call), NULL);
    return signature;
}

/* Where this rank reads its own input: `shared` is the copy that other ranks read, and so take
 * away. */
static inline const char *zs_call_own_input(const zs_call_t *call, const char *shared)
{
    return !call->frees_input && !call->has_checksum && zs_task_input_is_at_hand(&call->task)
               ? zs_buffer_at(call->task.input, 0)
               : shared;
}

/* match.c. Needs the lock. `thorough` also reads headers that no call waits for. */
bool zs_team_match(zs_team_t *team, bool thorough, zs_list_t *ended);

/* turn.c */
/* Queues a call whose ranks do not all have a pipe. Takes the lock. */
void zs_turn_request(zs_call_t *call);
/* Needs the lock. */
bool zs_turn_grant(zs_team_t *team);

#endif
