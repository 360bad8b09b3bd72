/* engine/ runs a call's life. This is how a call's outcome reaches every rank of many hosts. */
#ifndef ZS_ENGINE_AGREEMENT_H
#define ZS_ENGINE_AGREEMENT_H

#include "engine/summary.h"
#include "ucx_tl/net.h"

/* Where a host's first rank puts the outcome for the others. Its header names this block. */
typedef struct {
    atomic_bool is_full;
    zs_ref_t data; /* the outcome's, in a block of its own */
    zs_summary_t outcome;
} zs_mailbox_t;

typedef struct {
    /* Set when it is reached, and there until zs_agreement_cleanup(). */
    const zs_summary_t *outcome;
    const char *data;

    const zs_mailbox_t *mailbox; /* on the other ranks */

    zs_summary_t *summary; /* so far, of `run` */
    zs_run_of_hosts_t run;
    int step;
    bool has_sent, has_received;
    zs_transfer_t out, receipt_in, receipt_out;
    zs_message_t inbound;
    bool is_admitted, is_in_window;
    uint64_t id;
    zs_list_t window_link;
} zs_agreement_t;

typedef enum {
    ZS_AGREEMENT_WAITING,
    ZS_AGREEMENT_MOVED,
    ZS_AGREEMENT_PARKED, /* the call is no longer the caller's, until it is woken */
    ZS_AGREEMENT_REACHED
} zs_agreement_state_t;

/* The call's inputs and pipes are open. If the team is lost meanwhile, this waits for ever. */
zs_agreement_state_t zs_agreement_step(zs_call_t *call);
void zs_agreement_cleanup(zs_call_t *call);

#endif
