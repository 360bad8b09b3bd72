/* engine/ runs a call's life. The watchdog makes a hang explain itself. */
#ifndef ZS_ENGINE_WATCHDOG_H
#define ZS_ENGINE_WATCHDOG_H

#include "engine/team.h"

enum { ZS_STALL_DETAILS = 8 };

/* All that a report says, taken under the team's lock and then told without it. */
typedef struct {
    zs_record_t call;
    double seconds;
    int rank, ranks;
    bool all_arrived; /* the awaited ranks have posted the call, but do not advance it */
    bool *awaited;    /* an entry a rank */
    int detail_count;
    struct {
        int rank, world_rank;
    } details[ZS_STALL_DETAILS];
    bool holds_another;
    zs_record_t held; /* a call that the guard holds behind this one */
} zs_stall_t;

/* Reports the team's oldest stalled call if that is due. Needs no lock to be held. */
void zs_watchdog_look(zs_team_t *team, double now);
/* The reported call has ended, so another stall may be reported. Needs the team's lock. */
void zs_watchdog_close_report(zs_team_t *team);

/* stall_report.c */
void zs_stall_report(zs_engine_t *engine, const zs_stall_t *stall, bool ends_job);

#endif
