#include "engine/log/findings.h"
#include "engine/base/table.h"

#include <errno.h>

static size_t news_offset(int ranks)
{
    return zs_round_up(offsetof(zs_findings_t, counts) + ((size_t)ranks + 1) * sizeof(uint32_t),
                       _Alignof(zs_news_t));
}

static zs_news_t *news_of(zs_findings_t *findings)
{
    return (zs_news_t *)((char *)findings + news_offset(findings->ranks));
}

size_t zs_findings_bytes(int ranks)
{
    return news_offset(ranks) + zs_news_bytes(ranks);
}

void zs_findings_init(zs_findings_t *findings, int ranks)
{
    pthread_mutexattr_t attributes;

    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&findings->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    findings->ranks = ranks;
}

/* A holder that died has at worst left parts of two sound findings. */
const zs_news_t *zs_findings_lock(zs_findings_t *findings)
{
    if (pthread_mutex_lock(&findings->lock) == EOWNERDEAD) {
        pthread_mutex_consistent(&findings->lock);
    }
    return news_of(findings);
}

void zs_findings_unlock(zs_findings_t *findings)
{
    pthread_mutex_unlock(&findings->lock);
}

static int32_t size_of(const zs_news_t *news, int ranks, zs_rank_set_t set)
{
    int32_t size = 0;

    for (size_t i = 0; i < zs_rank_set_bytes(ranks); i++) {
        size += __builtin_popcount(zs_news_set(news, ranks, set)[i]);
    }
    return size;
}

static void note_change(zs_findings_t *findings)
{
    zs_news_t *news = news_of(findings);

    news->latest.culprits = size_of(news, findings->ranks, ZS_CULPRITS);
    news->latest.silent = size_of(news, findings->ranks, ZS_SILENT);
    if (news->latest.number == 1 && !news->first.is_told) {
        news->first = news->latest;
    }
    findings->has_told_first = news->first.is_told || news->latest.number > 1;
    findings->alarm = true;
    findings->version++;
}

/* Of two calls. Among those with one number the earliest stays, unless the other has been told. */
static bool replaces(const zs_finding_t *one, const zs_finding_t *other)
{
    if (one->number != other->number) {
        return one->number > other->number;
    }
    if (one->is_told != other->is_told) {
        return one->is_told;
    }
    if (one->team == other->team) {
        return one->call.id < other->call.id;
    }
    /* The processes of a job mostly make as many calls, so this puts a cause before its effects. */
    return one->call.number != other->call.number ? one->call.number < other->call.number
                                                  : one->team < other->team;
}

/* Of one call. */
static bool says_more(const zs_finding_t *one, const zs_finding_t *other)
{
    if (one->position != other->position) {
        return one->position < other->position;
    }
    return one->rank != other->rank ? one->rank < other->rank : one->teller < other->teller;
}

/* These two return whether anything changed. */
static bool join_sets(zs_news_t *own, const zs_news_t *news, int ranks, zs_rank_set_t set)
{
    uint8_t *ours = zs_news_set(own, ranks, set);
    const uint8_t *theirs = zs_news_set(news, ranks, set);
    bool changes = false;

    for (size_t i = 0; i < zs_rank_set_bytes(ranks); i++) {
        uint8_t joined = set == ZS_SILENT ? ours[i] & theirs[i] : ours[i] | theirs[i];

        changes |= joined != ours[i];
        ours[i] = joined;
    }
    return changes;
}

static bool join_findings(zs_finding_t *own, const zs_finding_t *other)
{
    uint64_t number = zs_max(own->number, other->number);
    uint64_t is_told = own->is_told || other->is_told;
    bool changes = number != own->number || is_told != own->is_told;

    if (says_more(other, own)) {
        *own = *other;
        changes = true;
    }
    own->number = number;
    own->is_told = is_told;
    return changes;
}

void zs_findings_merge(zs_findings_t *findings, const zs_news_t *news)
{
    zs_news_t *own = news_of(findings);
    int ranks = findings->ranks;
    bool changes = join_sets(own, news, ranks, ZS_AUDIENCE);

    if (zs_findings_are_of_one_call(&own->latest, &news->latest)) {
        changes |= join_findings(&own->latest, &news->latest);
        changes |= join_sets(own, news, ranks, ZS_CULPRITS);
        changes |= join_sets(own, news, ranks, ZS_SILENT);
    } else if (replaces(&news->latest, &own->latest)) {
        own->latest = news->latest;
        memcpy(zs_news_set(own, ranks, ZS_CULPRITS), zs_news_set(news, ranks, ZS_CULPRITS),
               2 * zs_rank_set_bytes(ranks));
        changes = true;
    }
    if (news->first.is_told && !own->first.is_told) {
        own->first = news->first;
        changes = true;
    }
    if (news->previous.number > own->previous.number) {
        own->previous = news->previous;
        changes = true;
    }
    if (changes) {
        note_change(findings);
    }
}

void zs_findings_hear_from(zs_findings_t *findings, int world_rank)
{
    uint8_t *silent = zs_news_set(news_of(findings), findings->ranks, ZS_SILENT);

    if (zs_set_has(silent, world_rank)) {
        zs_set_remove(silent, world_rank);
        note_change(findings);
    }
}

void zs_findings_mark_told(zs_findings_t *findings)
{
    news_of(findings)->latest.is_told = true;
    note_change(findings);
}

void zs_findings_count(zs_findings_t *findings, uint64_t call_key, int world_rank)
{
    uint64_t mark = zs_mix(call_key, (uint64_t)world_rank + 1);

    for (size_t i = 0; i < zs_min(findings->mark_count, ZS_COUNTED_MARKS); i++) {
        if (findings->marks[i] == mark) {
            return;
        }
    }
    findings->marks[findings->mark_count++ % ZS_COUNTED_MARKS] = mark;
    findings->counts[world_rank + 1]++;
}
