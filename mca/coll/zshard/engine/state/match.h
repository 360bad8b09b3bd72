/* A match is one attempt at a call: a copy of the local ranks' headers, and its progress. */
#ifndef ZS_ENGINE_STATE_MATCH_H
#define ZS_ENGINE_STATE_MATCH_H

#include "engine/state/call.h"

typedef struct {
    bool arrived;
    zs_header_t header;
    char *body; /* an inline input too long for the header */
} zs_peer_header_t;

static inline const char *zs_peer_payload(const zs_peer_header_t *peer)
{
    return peer->body ? peer->body : peer->header.payload;
}

/* Hosts [first, end). */
typedef struct {
    int first, end;
} zs_run_of_hosts_t;

/* See match/agreement.h. */
typedef struct {
    bool is_begun; /* the rest counts only then */
    /* Set when it is reached, and there until zs_agreement_cleanup(). */
    const struct zs_summary *outcome;
    const char *data;

    const struct zs_mailbox *mailbox; /* on the other ranks */

    struct zs_summary *summary; /* so far, of `run` */
    zs_run_of_hosts_t run;
    int step;
    bool has_sent, has_received;
    zs_transfer_t out, receipt_in, receipt_out;
    zs_message_t inbound;
} zs_agreement_t;

typedef enum {
    ZS_MATCH_NEW,
    ZS_MATCH_AGREES, /* with other hosts */
    ZS_MATCH_AWAITS_DIGESTS,
    ZS_MATCH_AWAITS_DEVICES,
    ZS_MATCH_MOVES,
    ZS_MATCH_AWAITS_READERS /* before the next turn */
} zs_match_phase_t;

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
    struct zs_import **imports;       /* two a local rank, on the device-direct path */
    zs_exec_t exec;
    zs_digest_t own_digest;

    /* Across hosts. */
    zs_agreement_t agreement;
    bool is_admitted; /* see match/window.h */
    zs_list_t window_link;

    const zs_signature_t **signatures;
    zs_peer_header_t peers[];
} zs_match_t;

#endif
