/* engine/ runs a call's life. A match is a private copy of the host's ranks' headers for one
 * call. */
#ifndef ZS_ENGINE_MATCH_H
#define ZS_ENGINE_MATCH_H

#include "engine/agreement.h"
#include "engine/team.h"

typedef struct {
    bool arrived;
    zs_header_t header;
    char *body; /* an inline input too long for the header */
} zs_peer_header_t;

static inline const char *zs_peer_payload(const zs_peer_header_t *peer)
{
    return peer->body ? peer->body : peer->header.payload;
}

typedef enum {
    ZS_MATCH_NEW,
    ZS_MATCH_AGREES, /* with other hosts */
    ZS_MATCH_AWAITS_DIGESTS,
    ZS_MATCH_AWAITS_DEVICES,
    ZS_MATCH_STREAMS,
    ZS_MATCH_AWAITS_READERS /* before the next turn */
} zs_phase_t;

typedef struct zs_match {
    zs_entry_t entry;
    zs_call_t *call; /* while headers are collected: set once this rank's is there */
    zs_call_t *held; /* this rank's call, while the guard keeps its header back */
    int arrived;     /* all ranks, or just a broadcast's root */
    zs_phase_t phase;

    zs_status_t status;
    bool closes;   /* some rank needs a closing round, and none has left */
    bool may_be_direct; /* by the headers */
    size_t device_chunk_bytes;
    struct zs_import **imports; /* two a local rank, while the call stays on the devices */
    zs_pipeline_t pipeline;     /* its arrays also serve a direct run */
    zs_agreement_t agreement;   /* these two only across hosts */
    struct zs_schedule *schedule;
    const zs_signature_t **signatures;
    zs_peer_header_t peers[];
} zs_match_t;

typedef enum {
    ZS_STEP_WAITING,
    ZS_STEP_MOVED,
    ZS_STEP_HANDED_ON /* the call has ended or awaits its turn, and is no longer the caller's */
} zs_step_t;

/* These need the team's lock. NULL and false mean no memory. */
zs_match_t *zs_match_create(zs_team_t *team);
/* The one that is collecting headers for `id`, opened now if need be. */
zs_match_t *zs_match_find(zs_team_t *team, uint64_t id);
bool zs_match_add(zs_team_t *team, zs_match_t *match, int rank, uint64_t index);
void zs_match_release(zs_team_t *team, zs_match_t *match);
/* Judges and releases the match of a broadcast that this rank left early. */
void zs_match_audit(zs_team_t *team, zs_match_t *match);

/* execute.c: does all that a runnable call can without waiting. Needs no lock to be held. */
zs_step_t zs_match_step(zs_call_t *call);
/* across.c: the same for a team of many hosts. It shares the rest with execute.c. */
zs_step_t zs_across_step(zs_call_t *call);

/* Finds the inputs that lie whole in memory. Returns the offers that all of the host's ranks made.
 */
unsigned zs_match_open_inputs(zs_call_t *call);
/* Those that were offered. This cannot fail: their segments were mapped at wire-up. */
void zs_match_open_pipes(zs_call_t *call);
/* The call has written output, or otherwise come a step further. */
void zs_match_note_movement(zs_call_t *call);
/* These three end the call: after its pipeline, in its turn's last phase, and with no pipe in use.
 */
zs_step_t zs_match_leave_pipes(zs_call_t *call);
zs_step_t zs_match_await_readers(zs_call_t *call);
zs_step_t zs_match_end(zs_call_t *call);
/* Ends it without a look at any block, and without a closing round. */
zs_step_t zs_match_close(zs_call_t *call, zs_status_t status);
/* The team is lost. */
zs_step_t zs_match_abandon(zs_call_t *call);

/* closing.c. The call holds no block of the host's, and its own work has ended with `status`. */
zs_step_t zs_closing_begin(zs_call_t *call, zs_status_t status);
/* On one host, once the closing headers have met. */
zs_step_t zs_closing_judge(zs_call_t *call);
zs_step_t zs_closing_end(zs_call_t *call, zs_status_t outcome);

/* stay.c. The call's pipes are open, and its pipeline has its size and algorithm. */
/* False while the ranks have yet to agree. The pipeline's `device` then tells how they did. */
bool zs_direct_settle(zs_call_t *call, size_t chunks_bytes);
/* The pipeline is over. */
void zs_direct_end(zs_call_t *call);

#endif
