/*
 * The journal is a ring of a process's last calls. It lies in shared memory, so that another rank
 * can tell where this one is while it sleeps outside MPI.
 */
#ifndef ZS_ENGINE_LOG_JOURNAL_H
#define ZS_ENGINE_LOG_JOURNAL_H

#include "engine/state/call.h"

enum { ZS_JOURNAL_RECORDS = 256 };

typedef struct {
    uint64_t number;      /* counts the process's calls from 1 */
    uint64_t end;         /* in ticks; 0 while the call is unfinished */
    uint64_t held_behind; /* the number of the call for which the guard holds it, or 0 */
    uint64_t begin;
    uint64_t id;
    uint32_t form;
    uint32_t team; /* its label */
    zs_signature_t signature;
    char comm[ZS_NAME_BYTES];
} zs_record_t;

enum { ZS_RECORD_WORDS = sizeof(zs_record_t) / sizeof(uint64_t) };

/* Readers take no lock. The words are atomic, and a record counts only if its number held still. */
typedef struct zs_journal {
    _Atomic uint64_t records[ZS_JOURNAL_RECORDS][ZS_RECORD_WORDS];
    _Atomic uint64_t count;
    _Atomic double progressed_at; /* by the runtime's clock, in a thread of the program */
    /* For all ranks of the host, in the journal of the first: see watch/watchdog.c. */
    _Alignas(128) _Atomic uint64_t open_report; /* a hash of its call, or 0 */
    _Atomic double report_opened_at;
    atomic_bool job_is_ending;
    _Atomic double report_closed_at;
} zs_journal_t;

/* A clock of a few nanoseconds' cost, alike on all of a host's cores. */
uint64_t zs_ticks(void);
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

void zs_journal_begin(zs_call_t *call);
/* Records the call as over at once, which spares the small path a second look at the clock. */
void zs_journal_begin_small(zs_call_t *call, const zs_signature_t *signature);
void zs_journal_reopen(const zs_call_t *call);
void zs_journal_hold(const zs_call_t *call, const zs_call_t *blocker);
void zs_journal_end(const zs_call_t *call);

/* An unfinished call as the journal has it, however long ago it began. */
void zs_record_of(const zs_call_t *call, zs_record_t *record);
/* False if that record has been overwritten, or is being. */
bool zs_journal_read(const zs_journal_t *journal, uint64_t number, zs_record_t *record);
/* A process's journal as mapped here, or NULL. */
zs_journal_t *zs_journal_of(zs_engine_t *engine, const zs_process_t *process);

#endif
