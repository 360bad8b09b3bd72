/* Adds a call to the journal. It is inline for the sake of small calls. */
#ifndef ZS_ENGINE_LOG_APPEND_H
#define ZS_ENGINE_LOG_APPEND_H

#include "engine/log/journal.h"

#define ZS_WORD(member) (offsetof(zs_record_t, member) / sizeof(uint64_t))

static inline void zs_record_put(_Atomic uint64_t *words, size_t first, const void *from,
                                 size_t bytes)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++) {
        uint64_t word;
        memcpy(&word, (const char *)from + i * sizeof word, sizeof word);
        /* In order, so that the old number is gone before the old record is. */
        atomic_store_explicit(&words[first + i], word, memory_order_release);
    }
}

static inline bool zs_record_is_unfinished(const _Atomic uint64_t *words)
{
    return atomic_load_explicit(&words[ZS_WORD(end)], memory_order_relaxed) == 0 &&
           atomic_load_explicit(&words[ZS_WORD(number)], memory_order_relaxed) != 0;
}

__attribute__((cold)) void zs_journal_keep_overdue(zs_journal_t *journal,
                                                   const _Atomic uint64_t *words);

/* The small path records a call as over at once, which spares it a second look at the clock. */
static inline void zs_journal_append(zs_call_t *call, const zs_signature_t *signature, bool is_over,
                                     bool has_threads)
{
    enum { SHORT_NAME = 16 };
    const zs_team_t *team = call->team;
    zs_journal_t *journal = team->engine->journal;
    uint64_t number = zs_add_among(has_threads, &journal->count, 1);
    _Atomic uint64_t *words = journal->records[number % ZS_JOURNAL_RECORDS];

    if (zs_record_is_unfinished(words)) {
        zs_journal_keep_overdue(journal, words);
    }
    const char *name = team->name;
    uint64_t now = zs_ticks();
    const uint64_t head[] = {
        [ZS_WORD(end)] = is_over ? now : 0, [ZS_WORD(begin)] = now, [ZS_WORD(id)] = call->id};
    const uint32_t halves[] = {call->form, team->label, (uint32_t)team->ranks, team->members_hash};

    zs_record_put(words, 0, head, sizeof head);
    zs_record_put(words, ZS_WORD(form), halves, sizeof halves);
    zs_record_put(words, ZS_WORD(signature), signature, sizeof *signature);
    /* Most names are short, and what follows a terminator is never read. */
    zs_record_put(words, ZS_WORD(comm), name, SHORT_NAME);
    if (name[SHORT_NAME - 1]) {
        zs_record_put(words, ZS_WORD(comm[SHORT_NAME]), name + SHORT_NAME,
                      ZS_NAME_BYTES - SHORT_NAME);
    }
    atomic_store_explicit(&words[ZS_WORD(number)], number, memory_order_release);
    atomic_store_explicit(&call->record, number, memory_order_relaxed);
    call->timing.begin = now;
    zs_add_among(has_threads, &journal->moved_bytes,
                 is_over || call->form != ZS_HOLD ? call->task.bytes : 0);
}

#endif
