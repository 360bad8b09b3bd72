/*
 * What a machine knows of results that are not finite. It lies in the log of its first process. A
 * large machine has one for each group: see net/neighbours.h.
 *
 * Each rank reduces only a part of a tensor, so a finding is put together from many ranks' news.
 * Merging those gives the same in any order, and however often it is done.
 */
#ifndef ZS_ENGINE_LOG_FINDINGS_H
#define ZS_ENGINE_LOG_FINDINGS_H

#include <pthread.h>

#include "engine/log/journal_format.h"
#include "memory/rank_set.h"

/* Each has a bit for each rank of the job. The last two are of the latest finding. */
typedef enum { ZS_AUDIENCE, ZS_CULPRITS, ZS_SILENT, ZS_RANK_SETS } zs_rank_set_t;

typedef struct {
    zs_finding_t first, previous, latest; /* the previous one has been told */
    uint8_t sets[];
} zs_news_t;

enum { ZS_COUNTED_MARKS = 1024 };

typedef struct zs_findings {
    /* Never written in a healthy job. */
    atomic_bool alarm, has_told_first;
    _Atomic uint64_t version; /* of the news */

    pthread_mutex_t lock; /* over the rest */
    int ranks;            /* of the job */
    /* Hashes of what was last counted, since several ranks find the same. */
    uint64_t marks[ZS_COUNTED_MARKS], mark_count;
    uint32_t counts[]; /* of calls: those that overflowed, and then by rank. The news follow */
} zs_findings_t;

static inline size_t zs_news_bytes(int ranks)
{
    return zs_round_up(sizeof(zs_news_t) + ZS_RANK_SETS * zs_rank_set_bytes(ranks),
                       sizeof(uint64_t));
}

static inline uint8_t *zs_news_set(const zs_news_t *news, int ranks, zs_rank_set_t set)
{
    return (uint8_t *)news->sets + set * zs_rank_set_bytes(ranks);
}

static inline bool zs_findings_are_of_one_call(const zs_finding_t *one, const zs_finding_t *other)
{
    return one->number > 0 && one->team == other->team && one->call.id == other->call.id;
}

size_t zs_findings_bytes(int ranks);
/* In so many zeroes. */
void zs_findings_init(zs_findings_t *findings, int ranks);

/* The news may be read until the second. The rest needs to be between the two. */
const zs_news_t *zs_findings_lock(zs_findings_t *findings);
void zs_findings_unlock(zs_findings_t *findings);

void zs_findings_merge(zs_findings_t *findings, const zs_news_t *news);
/* That rank has said all that it knows of the latest. */
void zs_findings_hear_from(zs_findings_t *findings, int world_rank);
void zs_findings_mark_told(zs_findings_t *findings);
/* Once for each call. A rank of -1 is an overflow. */
void zs_findings_count(zs_findings_t *findings, uint64_t call_key, int world_rank);

#endif
