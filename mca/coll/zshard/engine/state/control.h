/*
 * A control block is one rank's part of a team in shared memory: only that rank writes it, and all
 * ranks of its host read it.
 *
 * For every call, a rank writes one header to the next of its slots, and every rank reads every
 * header. Where a header goes depends on none of the call's arguments, so ranks that disagree still
 * meet.
 *
 * Ordering. A writer fills a slot, its body and any block that it names, and then stores the ticket
 * with release; a reader loads the ticket with acquire before it reads any of these. A reader
 * stores how far it has read with release; the writer loads that with acquire before it writes the
 * slot again. Tickets have 64 bits, and never wrap. Only a broadcast's root may fill its block
 * after the ticket, and then the block's mark orders its bytes: see run/follow.h.
 */
#ifndef ZS_ENGINE_STATE_CONTROL_H
#define ZS_ENGINE_STATE_CONTROL_H

#include "algorithms/plan.h"
#include "engine/state/arena.h"
#include "engine/state/place.h"
#include "engine/state/signature.h"

/* A persistent call's id is this bit, the sequence of its init, and the count of its starts. */
#define ZS_PERSISTENT_BIT (UINT64_C(1) << 63)
/* Flips with each further attempt. No rank is ever two attempts ahead of another. */
#define ZS_ATTEMPT_BIT (UINT64_C(1) << 62)

enum {
    ZS_SLOTS = 16,
    /*
     * A rank that has left a broadcast early may stay out of MPI, and not read the headers of later
     * ranks. They must still find a slot for those, so it leaves no more rows unread than this.
     */
    ZS_MOST_UNCHECKED = ZS_SLOTS / 2,

    ZS_TURNS = 3, /* at one time: as many pipes as staging has by default */
    ZS_TELLINGS = 2 * ZS_SLOTS
};

/* The bits of a signature's `offer`. With neither of the first two, the input comes by pipe. */
enum {
    ZS_OFFER_INLINE = 1 << 0,        /* the input is in the slot, or is empty */
    ZS_OFFER_WHOLE = 1 << 1,         /* the input is in the block `whole`, up to its mark */
    ZS_OFFER_PIPE = 1 << 2,          /* `pipe` is there for the call, should it need one */
    ZS_OFFER_DIGESTS = 1 << 3,       /* the call repeats a gather */
    ZS_OFFER_RETRY = 1 << 4,         /* none of these: the guard holds the call */
    ZS_OFFER_CLOSING = 1 << 5,       /* the call must end with a closing round: see run/run.h */
    ZS_OFFER_DEVICE_DIRECT = 1 << 6, /* this rank could do all its work on its device */
    ZS_OFFER_DEVICE_BUCKET = 1 << 7, /* where its whole input then lies */
    ZS_OFFER_PRIVATE = 1 << 8,       /* across hosts: only this rank, the first, reads its input */
    ZS_OFFER_TABLE = 1 << 9, /* of its blocks' starts: in the slot if that fits, or in `table` */
    ZS_OFFER_LEFT = 1 << 10, /* across hosts: from a stand-in, so nobody waits for its outcome */
    ZS_OFFER_NCCL = 1 << 11, /* no input, but a `vote`: see device/nccl.h */
};

/* What counts is the largest of each word, over all ranks. */
typedef struct {
    uint64_t verdict, words[3];
} zs_vote_t;

static inline void zs_vote_add(zs_vote_t *tally, const zs_vote_t *vote)
{
    tally->verdict = zs_max(tally->verdict, vote->verdict);
    for (size_t i = 0; i < sizeof vote->words / sizeof *vote->words; i++) {
        tally->words[i] = zs_max(tally->words[i], vote->words[i]);
    }
}

typedef struct {
    uint64_t id; /* the call's place among its communicator's: the same on all ranks */
    zs_signature_t signature;
    union {
        char payload[ZS_HEADER_PAYLOAD];
        zs_retry_request_t retry_request;
        zs_vote_t vote;
        struct {
            zs_ref_t whole, pipe;
            zs_digest_t input;
            zs_digest_t output; /* of the digests of the shards that the output holds */
            zs_ref_t table;
        };
    };
    zs_ref_t mailbox; /* across hosts, from a host's first rank: see match/outcome.h */
} zs_header_t;

typedef struct {
    _Alignas(ZS_LINE_PAIR) _Atomic uint64_t ticket; /* counts from 1 */
    zs_header_t header;
} zs_slot_t;

_Static_assert(sizeof(zs_slot_t) == ZS_LINE_PAIR, "a slot is one pair of cache lines");

/* Whether all that the rank offers is in its slot. */
static inline bool zs_offer_is_inline(unsigned offer)
{
    return (offer & ~ZS_OFFER_TABLE) == ZS_OFFER_INLINE;
}

/* Whether a broadcast's root, with this offer, lets ranks leave before all have arrived. */
static inline bool zs_offer_is_open(unsigned offer)
{
    return offer & (ZS_OFFER_INLINE | ZS_OFFER_WHOLE | ZS_OFFER_PRIVATE) &&
           !(offer & ZS_OFFER_CLOSING);
}

/* The call that has the team's numbered turn. See match/turn.c. */
typedef struct {
    _Atomic uint64_t number;
    uint64_t id;
} zs_turn_t;

/* The ids, plus one, of the last mismatch that a rank began to tell of, and finished telling of. */
typedef struct {
    _Atomic uint64_t begun, done;
} zs_telling_t;

typedef struct {
    /* The odd line spreads the bodies over the cache's sets. */
    _Alignas(ZS_LINE_PAIR) char bodies[ZS_SLOTS][ZS_SLOT_PAYLOAD + ZS_LINE_PAIR];
    /* All from here on starts as zeroes. */
    zs_slot_t slots[ZS_SLOTS];
    _Alignas(ZS_LINE_PAIR) zs_turn_t turns[ZS_TURNS]; /* by number */
    /* The ticket of the header that this rank is ready to feed, or 0. See core/post/feed.h. */
    _Alignas(ZS_LINE_PAIR) _Atomic uint64_t posting;
    atomic_bool has_given_up; /* on the team, after a failure in a call that NCCL moved */
    /* The one exception: on rank 0's control block, all ranks write these. */
    _Alignas(ZS_LINE_PAIR) zs_telling_t tellings[ZS_TELLINGS];
    atomic_uint warnings;
    /* This rank is done with so many headers of a writer: the larger of these two. */
    _Alignas(ZS_LINE_PAIR) _Atomic uint64_t read_of_all;
    _Atomic uint64_t read_of[];
} zs_control_t;

static inline size_t zs_control_bytes(int ranks)
{
    return offsetof(zs_control_t, read_of) + (size_t)ranks * sizeof(uint64_t);
}

/* A rank's header number `index`, counted from 0, or NULL if it has not written it yet. */
static inline const zs_header_t *zs_control_header(const zs_control_t *control, uint64_t index)
{
    const zs_slot_t *slot = &control->slots[index % ZS_SLOTS];

    return atomic_load_explicit(&slot->ticket, memory_order_acquire) == index + 1 ? &slot->header
                                                                                  : NULL;
}

/* How many of a writer's headers the control block's rank is done with. */
static inline uint64_t zs_control_has_read(const zs_control_t *control, int writer)
{
    /* These pair with the releases in match.c. */
    return zs_max(atomic_load_explicit(&control->read_of_all, memory_order_acquire),
                  atomic_load_explicit(&control->read_of[writer], memory_order_acquire));
}

/* Where an inline input lies. `largest` is that of the call's inputs, which the signature has. */
static inline char *zs_control_payload(zs_control_t *control, uint64_t index, size_t largest)
{
    return largest <= ZS_HEADER_PAYLOAD ? control->slots[index % ZS_SLOTS].header.payload
                                        : control->bodies[index % ZS_SLOTS];
}

/* Where a table lies that fits the slot. */
static inline size_t *zs_control_table(zs_control_t *control, uint64_t index, int ranks)
{
    return (size_t *)(control->bodies[index % ZS_SLOTS] + ZS_SLOT_PAYLOAD - zs_table_bytes(ranks));
}

/* The table of a header that is all inline or eager, or NULL. */
static inline const size_t *zs_control_table_if_any(zs_control_t *control, uint64_t index,
                                                    int ranks)
{
    return control->slots[index % ZS_SLOTS].header.signature.offer & ZS_OFFER_TABLE
               ? zs_control_table(control, index, ranks)
               : NULL;
}

#endif
