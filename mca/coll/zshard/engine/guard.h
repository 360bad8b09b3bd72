/*
 * engine/ runs a call's life. The guard keeps a process's calls in one order, and holds a call
 * while an earlier one conflicts with it. A held call withholds its header, and no call writes
 * before it has every rank's, so a call takes effect only once it is at the front on all its ranks.
 *
 * The guard decides; it leaves the work that follows to its caller, as actions, done under no lock.
 * Its functions take its lock, which nests inside a team's.
 */
#ifndef ZS_ENGINE_GUARD_H
#define ZS_ENGINE_GUARD_H

#include "engine/claims/claims.h"
#include "engine/engine.h"
#include "engine/list.h"
#include "engine/lock.h"
#include "engine/table.h"

/* See cycle.c. Keys name a call alike on all its ranks, and are never 0. */
typedef struct {
    uint64_t count, owner;
} zs_label_t;

/* What a rank says of a held call that other ranks are waiting for. */
typedef struct {
    uint64_t
        front; /* the key of the call that it is held behind, at the front of that line; or 0 */
    zs_label_t label;
} zs_retry_request_t;

enum { ZS_PATIENCE_LEVELS = 14 };

typedef enum {
    ZS_ACTION_PART,    /* as the next, but only of the tensors of a list that are not late */
    ZS_ACTION_COPY,    /* the input is final: put it in a bucket, then zs_guard_action_done() */
    ZS_ACTION_DIGESTS, /* a repeat's output is final: note it, then zs_guard_action_done() */
    ZS_ACTION_GO       /* the call is at the front, and now the caller's to publish */
} zs_action_t;

/* A call's place in the guard. */
typedef struct {
    bool entered;
    bool wants_copy, wants_digests;
    bool parked;  /* it has no header out, and only the guard will move it */
    bool working; /* an action other than going is under way */
    zs_action_t action;
    zs_call_t *blocker;
    const zs_call_t *follows; /* the last to leave before its digests fell due; may dangle */
    zs_list_t order, waiters, waiter_link, contested_link, action_link;
    zs_entry_t by_key; /* its key is 0 unless it is in the guard's table of that name */

    int patience;   /* its level */
    double due;     /* of its next retry request; 0 until the clock has been read */
    uint64_t front; /* as last refused */
    zs_label_t label;
    uint64_t passes;      /* the key of a call that this one may go before */
    bool is_travelling;   /* counted in the guard's `travelling` */
    bool challenged;      /* some call may go before this one */
    bool is_behind;       /* scratch */
    zs_retry_request_t retry_request; /* this rank's, while the call is refusing */
    zs_claim_t claim;
} zs_place_t;

typedef struct {
    zs_lock_t lock;
    size_t count;
    zs_call_t *sole; /* a call that has had the guard to itself, and so is not in the table */
    const zs_call_t *last_to_leave;
    zs_claims_t claims;
    zs_list_t order;
    uint64_t positions;
    uint64_t visits; /* to calls along `order`, by which tests bound its cost */

    /* Parked calls for which another rank's header has come, by their patience. */
    zs_list_t contested[ZS_PATIENCE_LEVELS];
    atomic_bool has_contested;
    double next_retry;
    size_t travelling; /* calls whose retry request is on the network */
    /* Calls that have been contested. Most retry requests in a long line name a call that has left, and
     * looking for each along `order` would be quadratic. */
    zs_table_t by_key;
} zs_guard_t;

void zs_guard_init(zs_guard_t *guard);
void zs_guard_destroy(zs_guard_t *guard);

/* Enters a call if nothing conflicts with it, and says whether it did. */
bool zs_guard_try_enter(zs_guard_t *guard, zs_call_t *call);
/* Enters a call parked. Its `wants_` are set. */
void zs_guard_enter(zs_guard_t *guard, zs_call_t *call, zs_list_t *actions);
/* The call's input has been copied. It may have ended since, but not been freed. */
void zs_guard_drop_reads(zs_guard_t *guard, zs_call_t *call, zs_list_t *actions);
void zs_guard_action_done(zs_guard_t *guard, zs_call_t *call, zs_list_t *actions);
/* Parks a call again. `retry_request`, if any, is what all its ranks have just read. */
void zs_guard_park(zs_guard_t *guard, zs_call_t *call, const zs_retry_request_t *retry_request,
                   zs_list_t *actions);
void zs_guard_leave(zs_guard_t *guard, zs_call_t *call, zs_list_t *actions);

/* cycle.c */
void zs_guard_contest(zs_guard_t *guard, zs_call_t *call);
/* If it is time, unparks a contested call for the caller to publish its `retry_request`. */
zs_call_t *zs_guard_next_retry(zs_guard_t *guard, double now);

/* Between guard.c and cycle.c, under the lock. */
void zs_guard_review(zs_guard_t *guard, zs_call_t *call, zs_list_t *actions);
void zs_guard_learn(zs_guard_t *guard, zs_call_t *call, const zs_retry_request_t *retry_request,
                    zs_list_t *actions);
zs_call_t *zs_guard_latest_conflict(zs_guard_t *guard, const zs_call_t *call, bool input_only);

#endif
