/* engine/ runs a call's life. This is how its teams use the network. */
#ifndef ZS_ENGINE_NETWORK_H
#define ZS_ENGINE_NETWORK_H

#include "engine/team.h"

typedef enum { ZS_TAG_SUMMARY, ZS_TAG_RING, ZS_TAG_TURN } zs_tag_kind_t;

/* Notices are between processes, and belong to no call. No other tag is this one. */
#define ZS_TAG_NOTICE UINT64_C(0)

/* Even, since receipts take the next. A team's own messages have `id` 0. */
static inline uint64_t zs_tag(const zs_team_t *team, uint64_t id, zs_tag_kind_t kind, int sender)
{
    return zs_mix(zs_mix(team->key, id), (uint64_t)sender << 2 | kind) << 2 | 2;
}

/* The link is made on first use, which asks Open MPI: hold no lock. NULL without memory. */
zs_link_t *zs_engine_link(zs_engine_t *engine, int world_rank);
/* The same for a rank of a team, which is lost if that fails. */
zs_link_t *zs_team_link(zs_team_t *team, int rank);

typedef enum {
    ZS_NOTICE_LOSS,
    ZS_NOTICE_QUESTION,
    ZS_NOTICE_LAST_QUESTION,
    ZS_NOTICE_ANSWER,
    ZS_NOTICE_RELEASE, /* the call that the sender asked about has ended */
    ZS_NOTICE_TEARDOWN,
    ZS_NOTICE_TEARDOWN_HEARD
} zs_notice_kind_t;

/* Bytes that depend on the kind follow it. */
typedef struct {
    uint32_t kind;
    int32_t sender; /* these three are ranks of the job */
    union {
        int32_t relay;    /* of a flood: the last to pass it on */
        int32_t receiver; /* of an answer */
    };
    uint32_t hops;     /* of an answer */
    uint64_t sequence; /* of a flood, among its sender's */
    uint64_t team;     /* its label; for a loss, its key */
    uint64_t number;   /* a call's id, or for a loss the rank of the team */
    uint64_t serial;   /* of a question, and so of its answers; for a loss, the label */
} zs_notice_t;

void zs_engine_notify(zs_engine_t *engine, int world_rank, const zs_notice_t *notice, size_t bytes);
/* Runs UCX's progress if `is_busy`, and now and then anyway, since notices come unasked. */
bool zs_network_progress(zs_engine_t *engine, bool is_busy, double now);
void zs_network_close(zs_engine_t *engine);

/* loss.c */
/* The team can go on no longer because of `rank`, perhaps this one. Under any lock or none. */
void zs_team_lose(zs_team_t *team, int rank, const char *reason);
/* For a rank whose link has failed. */
void zs_team_lose_link(zs_team_t *team, int rank, const zs_link_t *link);
/* The same on another rank's word, which may come before this rank has finished wire-up. */
void zs_engine_hear_loss(zs_engine_t *engine, zs_notice_t *notice, size_t bytes);
/* The team has just become ready. Hold no lock. */
void zs_team_recall_loss(zs_team_t *team);
/* If the team has had a loss: says so, tells all ranks, and fails its calls. Hold no lock. */
void zs_team_heed_loss(zs_team_t *team);
/* Fails the calls of an unreachable team that nobody is running. Hold no lock. */
bool zs_team_fail_calls(zs_team_t *team);

/* departure.c */
void zs_teardown_hear(zs_engine_t *engine, const zs_notice_t *notice);

/* roll_call.c. The notices' lock is held. */
void zs_roll_call_hear(zs_engine_t *engine, zs_notice_t *notice, size_t bytes, double now);
void zs_roll_call_progress(zs_engine_t *engine, double now);
void zs_roll_call_cancel(zs_engine_t *engine);

#endif
