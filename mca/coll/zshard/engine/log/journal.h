/*
 * The journal is a ring of a process's last calls. Other ranks can read it, and so tell where this
 * one is while it sleeps outside MPI.
 */
#ifndef ZS_ENGINE_LOG_JOURNAL_H
#define ZS_ENGINE_LOG_JOURNAL_H

#include "engine/base/clock.h"
#include "engine/log/findings.h"
#include "engine/log/journal_file.h"
#include "engine/state/call.h"

/* A process's part of shared memory. */
typedef struct zs_log {
    _Atomic uint64_t waits, straggler; /* two zs_lateness_t: see watch/stragglers.h */
    /* For all ranks of the host, in the log of the first: see watch/watchdog.c. */
    _Alignas(128) _Atomic uint64_t open_report; /* a hash of its call, or 0 */
    _Atomic double report_opened_at;
    atomic_bool job_is_ending;
    _Atomic double report_closed_at;
    char file[PATH_MAX];  /* of the journal, or empty */
    zs_journal_t journal; /* only without a file */
} zs_log_t;

/* They follow the log. */
static inline zs_findings_t *zs_log_findings(zs_log_t *log)
{
    return (zs_findings_t *)(log + 1);
}

static inline size_t zs_log_bytes(int world_size)
{
    return zs_round_up(sizeof(zs_log_t) + zs_findings_bytes(world_size), _Alignof(zs_log_t));
}

typedef struct {
    uint64_t ticks; /* now */
    double time;    /* now, in seconds since the epoch */
    double tick;    /* in seconds */
} zs_timescale_t;

zs_timescale_t zs_timescale(const zs_engine_t *engine);

static inline double zs_seconds_ago(const zs_timescale_t *scale, uint64_t ticks)
{
    return ticks < scale->ticks ? (double)(scale->ticks - ticks) * scale->tick : 0;
}

/* False without memory. The journal is private if it cannot be shared. */
bool zs_journal_open(zs_engine_t *engine);
void zs_journal_close(zs_engine_t *engine);
/* Renews the length of a tick, and notes that the process lives. */
void zs_journal_beat(zs_engine_t *engine);

void zs_journal_begin(zs_call_t *call);
void zs_journal_reopen(const zs_call_t *call);
void zs_journal_hold(const zs_call_t *call, const zs_call_t *blocker);
void zs_journal_end(const zs_call_t *call, uint64_t ticks);

/* One thread at a time. */
void zs_journal_keep_finding(zs_engine_t *engine, const zs_finding_t *first);

/* An unfinished call as the journal has it, however long ago it began. */
void zs_record_of(const zs_call_t *call, zs_record_t *record);
/* A process's log and journal as mapped here, or NULL. */
zs_log_t *zs_log_of(zs_engine_t *engine, const zs_process_t *process);
const zs_journal_t *zs_journal_of(zs_engine_t *engine, const zs_process_t *process);

#endif
