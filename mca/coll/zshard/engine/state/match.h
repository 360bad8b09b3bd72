/* A match is one attempt at a call: a copy of the local ranks' headers, and its progress. */
#ifndef ZS_ENGINE_STATE_MATCH_H
#define ZS_ENGINE_STATE_MATCH_H

#include "engine/state/call.h"

typedef struct {
    bool arrived;
    zs_header_t header;
    char *body;           /* an inline input too long for the header */
    size_t own_starts[2]; /* from its table, of its block for this rank */
    size_t *table;        /* all of that, for a rank that will send those blocks on */
} zs_peer_header_t;

static inline const char *zs_peer_payload(const zs_peer_header_t *peer)
{
    return peer->body ? peer->body : peer->header.payload;
}

/* The block for this rank, as its sender has it. */
static inline zs_extent_t zs_peer_block(const zs_peer_header_t *peer, const zs_task_t *task)
{
    size_t bytes = peer->header.signature.bytes;

    if (peer->header.signature.offer & ZS_OFFER_TABLE) {
        return (zs_extent_t){peer->own_starts[0], peer->own_starts[1] - peer->own_starts[0]};
    }
    if (zs_task_traits(task)->input == ZS_ROOTS_BLOCK) {
        return (zs_extent_t){0, task->rank == task->root ? bytes : 0};
    }
    bytes /= (size_t)task->ranks;
    return (zs_extent_t){(size_t)task->rank * bytes, bytes};
}

/* See match/outcome.h. */
typedef struct {
    /* Set when it is reached, and there until zs_outcome_cleanup(). */
    const struct zs_summary *summary;
    const char *data;
    bool is_final; /* it is only the word of a broadcast's root, and other ranks may have left */
    struct zs_agreement *agreement;   /* on a host's first rank, until then */
    struct zs_packet *packet;         /* which holds it there */
    const struct zs_mailbox *mailbox; /* on the other ranks */
} zs_outcome_t;

typedef enum {
    ZS_MATCH_NEW,
    ZS_MATCH_AGREES, /* with other hosts */
    ZS_MATCH_AWAITS_DIGESTS,
    ZS_MATCH_AWAITS_DEVICES,
    ZS_MATCH_AWAITS_VOTE, /* this rank's next */
    ZS_MATCH_FOLLOWS,     /* see run/follow.h */
    ZS_MATCH_MOVES,
    ZS_MATCH_AWAITS_READERS, /* before the next turn */
    ZS_MATCH_QUEUED          /* the rest is up to the devices */
} zs_match_phase_t;

enum { ZS_IMPORT_BUCKET, ZS_IMPORT_CHUNKS, ZS_IMPORT_SIGNALS, ZS_IMPORTS };

typedef struct zs_match {
    zs_entry_t entry;
    zs_call_t *call; /* while headers are collected: set once this rank's is there */
    zs_call_t *held; /* this rank's call, while the guard keeps its header back */
    int arrived;     /* all ranks, or just a broadcast's root */
    zs_match_phase_t phase;

    zs_status_t status;
    zs_retry_request_t retry_request; /* if the hosts' outcome is one */
    bool closes;                      /* some rank needs a closing round, and none has left */
    bool may_be_direct;               /* by the headers */
    bool is_started;                  /* the algorithm is yet to be cleaned up */
    struct zs_import **imports;       /* ZS_IMPORTS a local rank, on the device-direct path */
    zs_signals_t **signals;           /* there too, on one host */
    uint64_t last_mark;               /* of the queue, once all is queued */
    size_t taken;                     /* of a block that it follows */
    zs_exec_t exec;
    zs_digest_t own_digest;

    /* Across hosts. */
    zs_outcome_t outcome;
    char *routed;     /* a copy of what that has for this rank, of blocks */
    bool is_admitted; /* see match/window.h */
    zs_list_t window_link;

    const zs_signature_t **signatures;
    zs_peer_header_t peers[];
} zs_match_t;

#endif
