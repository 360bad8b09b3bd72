/*
 * An agreement is what the hosts' first ranks exchange for one attempt at a call. It has three
 * flows along the radix pattern, which no argument of the call affects:
 *
 *   up    joins the summaries until each host has the outcome, so ranks that disagree still meet
 *   tree  takes an open broadcast from its root to all hosts, and waits for nobody else
 *   down  gathers the slots of a call that either of those has shared out
 *
 * A flow's step does all that it can without waiting. If the team is lost, it waits for ever.
 */
#ifndef ZS_ENGINE_MATCH_AGREEMENT_H
#define ZS_ENGINE_MATCH_AGREEMENT_H

#include "engine/match/summary.h"
#include "engine/net/inbox.h"

typedef struct {
    zs_packet_t *held; /* what this host has so far */
    zs_packet_t *sent; /* by `next` */
    int levels;        /* that are over */
    bool has_sent;     /* in the next */
} zs_flow_t;

typedef struct zs_agreement {
    zs_team_t *team;
    const zs_task_t *task;
    uint64_t id; /* with the attempt */
    zs_summary_t own;
    bool is_closing;  /* and so carries no data */
    bool may_be_left; /* by some host: the first attempt at a broadcast that is not persistent */
    bool is_in_tree;  /* this host still means to */
    bool is_asked;    /* some other host has begun to go up, or disagrees with this one */
    bool has_foreign; /* a packet of another tree has come */
    bool is_audit;
    int awaited; /* the host that the last step waited for, or ZS_NOBODY */
    double impatient_at;
    uint64_t last;                /* the rank that came last, as a zs_lateness_t */
    uint64_t moved_at, looked_at; /* in ticks: when that was set, and the inbox read */

    zs_carried_t carried; /* for the size that was last asked about */
    bool is_carried;

    zs_flow_t up, tree, down;
    /* Hosts of the last level that have left. They may take long to fetch what is sent to them. */
    int left[ZS_MOST_RADIX], left_count;
    uint64_t seen; /* of the inbox */
    int parent;    /* in the tree, as an edge, or -1 */
    zs_packet_t *from_parent;
    zs_packet_t *arrived[]; /* by edge: going up from sources, and going down from targets */
} zs_agreement_t;

/* The team has its contacts. These three lose the team without memory, and return NULL. */
zs_agreement_t *zs_agreement_create(zs_team_t *team, const zs_task_t *task, uint64_t id,
                                    const zs_summary_t *own);
/* A summary with room for the data of a run and its slots, going up. */
zs_packet_t *zs_agreement_summary(zs_agreement_t *agreement, const zs_summary_t *head,
                                  zs_span_t run, zs_span_t slots);
zs_packet_t *zs_agreement_packet(const zs_agreement_t *agreement, const zs_summary_t *head,
                                 size_t data_bytes);
/* Forgets the tree and the way down, and all that has come for them. */
void zs_agreement_leave_tree(zs_agreement_t *agreement);
/* Forgets all flows, for the other attempt. */
void zs_agreement_retry(zs_agreement_t *agreement);
void zs_agreement_destroy(zs_agreement_t *agreement);

/* Whether such a summary has the call's data, going up, and then how. */
bool zs_agreement_carries(zs_agreement_t *agreement, const zs_summary_t *head,
                          zs_carried_t *carried);
/* Whether it has routed blocks instead, whose size only it knows. */
bool zs_agreement_routes(const zs_agreement_t *agreement, const zs_summary_t *head);
/* Takes in what has come. */
void zs_agreement_receive(zs_agreement_t *agreement);

/* flows.c. Each needs its `held`, but for the tree away from the root, and ends with it. */
zs_step_t zs_agreement_go_up(zs_agreement_t *agreement);
zs_step_t zs_agreement_follow_tree(zs_agreement_t *agreement);
/* From what either of those has ended with, to the result. */
zs_step_t zs_agreement_go_down(zs_agreement_t *agreement, const zs_flow_t *from);

/* edges.c */
/* Whether no other host needs anything more of this process for the flow. */
bool zs_agreement_has_sent(zs_agreement_t *agreement, const zs_flow_t *flow);
/* Whether this host's ranks have left, and no other host needs a further step of it. */
bool zs_agreement_may_be_left(zs_agreement_t *agreement);

/* For the flows. */
void zs_agreement_refuse(const zs_agreement_t *agreement, int host);
size_t zs_agreement_data_bytes(zs_agreement_t *agreement, const zs_summary_t *head, zs_span_t run,
                               zs_span_t slots);

#endif
