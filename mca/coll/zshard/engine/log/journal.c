#include "engine/log/journal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/base/clock.h"
#include "engine/log/append.h"

zs_timescale_t zs_timescale(const zs_engine_t *engine)
{
    uint64_t ticks = zs_ticks();
    double elapsed = zs_read_clock(CLOCK_MONOTONIC) - engine->opened_at;

    return (zs_timescale_t){ticks, zs_read_clock(CLOCK_REALTIME),
                            elapsed / (double)(ticks - engine->journal->opened_ticks + 1)};
}

static void write_head(zs_engine_t *engine)
{
    zs_journal_t *journal = engine->journal;

    journal->version = ZS_JOURNAL_VERSION;
    journal->bytes = sizeof *journal;
    journal->job = engine->settings.job;
    journal->world_rank = engine->settings.world_rank;
    journal->world_size = engine->settings.world_size;
    journal->pid = getpid();
    gethostname(journal->host, ZS_NAME_BYTES - 1);
    (void)snprintf(journal->program, ZS_NAME_BYTES, "%s", program_invocation_short_name);
    journal->opened_ticks = zs_ticks();
    engine->opened_at = zs_read_clock(CLOCK_MONOTONIC);
    journal->opened_time = zs_read_clock(CLOCK_REALTIME);
    journal->seen_ticks = journal->opened_ticks;
    journal->magic = ZS_JOURNAL_MAGIC;
}

bool zs_journal_open(zs_engine_t *engine)
{
    const zs_settings_t *settings = &engine->settings;
    zs_presence_t *presence = &engine->presence;
    zs_tl_segment_t segment;
    zs_tl_error_t ignored; /* the first call will meet it again, and tell all ranks */
    size_t bytes = zs_log_bytes(settings->world_size);
    zs_log_t *log;

    if (zs_tl_address(engine->tl, &presence->address, &ignored) &&
        zs_tl_take_base_part(engine->tl, bytes, &segment)) {
        presence->log = segment.id;
        log = (zs_log_t *)segment.base;
    } else if (!(log = aligned_alloc(_Alignof(zs_log_t), bytes))) {
        return false;
    }
    memset((void *)log, 0, bytes);
    zs_findings_init(zs_log_findings(log), settings->world_size);
    engine->log = log;
    if (settings->journals) {
        engine->journal =
            zs_journal_file_create(settings->journals, settings->job, settings->world_rank,
                                   log->file, &engine->journal_file);
    }
    if (!engine->journal) {
        log->file[0] = '\0';
        engine->journal = &log->journal;
    }
    write_head(engine);
    return true;
}

/* Another process's journal file. */
typedef struct zs_mapping {
    const zs_log_t *log;
    const zs_journal_t *journal;
    struct zs_mapping *next;
} mapping_t;

void zs_journal_close(zs_engine_t *engine)
{
    for (mapping_t *mapping; (mapping = engine->mapped_journals);) {
        engine->mapped_journals = mapping->next;
        munmap((void *)mapping->journal, sizeof(zs_journal_t));
        free(mapping);
    }
    if (engine->journal != &engine->log->journal) {
        unlink(engine->log->file);
        munmap(engine->journal, sizeof(zs_journal_t));
        close(engine->journal_file);
    }
    if (!engine->presence.log) {
        free(engine->log);
    }
}

void zs_journal_beat(zs_engine_t *engine)
{
    zs_timescale_t scale = zs_timescale(engine);

    engine->journal->tick = scale.tick;
    engine->journal->seen_ticks = scale.ticks;
}

void zs_journal_keep_overdue(zs_journal_t *journal, const _Atomic uint64_t *words)
{
    if (!zs_record_is_unfinished(journal->overdue) && (uint32_t)words[ZS_WORD(form)] != ZS_HOLD) {
        journal->overdue[ZS_WORD(number)] = 0;
        for (size_t i = ZS_RECORD_WORDS; i-- > 0;) {
            journal->overdue[i] = words[i];
        }
    }
}

void zs_journal_begin(zs_call_t *call)
{
    zs_signature_t signature = zs_signature_of(&call->task, call->fault);

    zs_journal_append(call, &signature, false, zs_has_threads());
}

static void amend(const zs_call_t *call, size_t word, uint64_t value)
{
    zs_journal_t *journal = call->team->engine->journal;
    _Atomic uint64_t *words = journal->records[call->record % ZS_JOURNAL_RECORDS];

    if (atomic_load_explicit(&words[ZS_WORD(number)], memory_order_relaxed) != call->record) {
        words = journal->overdue;
    }
    if (atomic_load_explicit(&words[ZS_WORD(number)], memory_order_relaxed) == call->record) {
        atomic_store_explicit(&words[word], value, memory_order_relaxed);
    }
}

void zs_journal_reopen(const zs_call_t *call)
{
    amend(call, ZS_WORD(end), 0);
}

void zs_journal_hold(const zs_call_t *call, const zs_call_t *blocker)
{
    amend(call, ZS_WORD(held_behind), blocker ? blocker->record : 0);
}

void zs_journal_end(const zs_call_t *call, uint64_t ticks)
{
    amend(call, ZS_WORD(end), ticks);
}

void zs_journal_keep_finding(zs_engine_t *engine, const zs_finding_t *first)
{
    zs_journal_t *journal = engine->journal;

    if (memcmp((const void *)journal->nonfinite, first, sizeof *first) != 0) {
        journal->nonfinite_writes++;
        zs_record_put(journal->nonfinite, 0, first, sizeof *first);
        journal->nonfinite_writes++;
    }
}

void zs_record_of(const zs_call_t *call, zs_record_t *record)
{
    *record = (zs_record_t){.number = call->record,
                            .id = call->id,
                            .form = call->task.is_blocking ? ZS_BLOCKING : call->form,
                            .team = call->team->label,
                            .signature = zs_signature_of(&call->task, ZS_OK)};
    memcpy(record->comm, call->team->name, ZS_NAME_BYTES - 1);
}

zs_log_t *zs_log_of(zs_engine_t *engine, const zs_process_t *process)
{
    zs_tl_error_t ignored;

    if (process->world_rank == engine->settings.world_rank) {
        return engine->log;
    }
    zs_tl_peer_t *peer = process->presence.log
                             ? zs_tl_connect(engine->tl, &process->presence.address, &ignored)
                             : NULL;
    return peer ? (zs_log_t *)zs_tl_segment_attach(peer, process->presence.log, &ignored) : NULL;
}

/* Two threads may both map it, which is harmless. */
static const zs_journal_t *map_file(zs_engine_t *engine, const zs_log_t *log)
{
    mapping_t *mapping = engine->mapped_journals;

    while (mapping && mapping->log != log) {
        mapping = mapping->next;
    }
    if (mapping) {
        return mapping->journal;
    }
    if (!(mapping = malloc(sizeof *mapping))) {
        return NULL;
    }
    *mapping = (mapping_t){log, zs_journal_file_map(log->file), NULL};
    if (!mapping->journal) {
        free(mapping);
        return NULL;
    }
    while (!atomic_compare_exchange_weak(&engine->mapped_journals, &mapping->next, mapping)) {
    }
    return mapping->journal;
}

const zs_journal_t *zs_journal_of(zs_engine_t *engine, const zs_process_t *process)
{
    const zs_log_t *log = zs_log_of(engine, process);

    if (log == engine->log) {
        return engine->journal;
    }
    if (!log) {
        return NULL;
    }
    return log->file[0] ? map_file(engine, log) : &log->journal;
}
