/* The watchdog makes a hang explain itself. */
#ifndef ZS_ENGINE_WATCH_WATCHDOG_H
#define ZS_ENGINE_WATCH_WATCHDOG_H

#include "engine/log/journal.h"
#include "engine/log/message.h"
#include "engine/net/endpoints.h"

enum { ZS_STALL_DETAILS = 8, ZS_LAST_CALLS_BYTES = 1200 };

/* All that a report says, taken under the team's lock and then told without it. */
typedef struct {
    zs_record_t call;
    double seconds;
    int rank, ranks;
    bool all_arrived; /* the awaited ranks have posted the call, but do not advance it */
    bool *awaited;    /* these two have an entry a rank, and are from malloc */
    int *world_ranks;
    bool is_in_wireup;
    /* Across hosts, a roll call has yet to tell who is awaited. */
    bool needs_roll_call, team_is_moving, any_silent;
    uint64_t closed_reports; /* the engine's count, from before the stall was found */
    int detail_count;
    struct {
        int rank;
        const char *last_calls; /* as a roll call found them, or NULL */
        bool is_held;
    } details[ZS_STALL_DETAILS];
    bool holds_another;
    zs_record_t held; /* a call that the guard holds behind this one */
} zs_stall_t;

/* Reports the team's oldest stalled call if that is due. Needs no lock to be held. */
void zs_watchdog_look(zs_team_t *team, double now);
/* The reported call has ended, so another stall may be reported. Needs the team's lock. */
void zs_watchdog_close_report(zs_team_t *team);
/* Closes the host's open report, if it has this hash. */
void zs_watchdog_close_on_host(zs_engine_t *engine, uint64_t hash);

/* The report that this process had claimed is not its to make after all. */
void zs_watchdog_stand_down(zs_engine_t *engine, bool ends_job);

/* first_call.c: names those who hold up the wire-up. Needs no lock to be held. */
void zs_stall_find_absent(zs_engine_t *engine, zs_stall_t *stall, double now);

/* holds.c */
void zs_holds_look(zs_engine_t *engine, double now);

/* roll_call.c: makes the report later, and takes the stall's arrays. Needs no lock to be held. */
void zs_roll_call_begin(zs_engine_t *engine, zs_stall_t *stall, bool ends_job);
/* Tells the team's ranks that a reported call has ended. Needs no lock to be held. */
void zs_roll_call_release(const zs_call_t *call);
/* These three need the notices' lock. */
void zs_roll_call_hear(zs_engine_t *engine, zs_notice_t *notice, size_t bytes, double now);
void zs_roll_call_progress(zs_engine_t *engine, double now);
void zs_roll_call_cancel(zs_engine_t *engine);

/* stall_report.c */
/* Picks the first of the awaited ranks. */
void zs_stall_choose_details(zs_stall_t *stall);
void zs_stall_cleanup(zs_stall_t *stall);
/* Adds a process's last calls, and returns whether the guard holds one. */
bool zs_stall_last_calls(zs_text_t *text, const zs_engine_t *engine, const zs_journal_t *journal);
void zs_stall_report(zs_engine_t *engine, const zs_stall_t *stall, bool ends_job);

#endif
