/* This keeps the promise of one gather per parameter. */
#ifndef ZS_ENGINE_GUARD_REPEAT_H
#define ZS_ENGINE_GUARD_REPEAT_H

#include "engine/state/call.h"

/* These three need the team's lock. */
/* The newest pending gather that `call` repeats, or NULL. */
zs_call_t *zs_repeat_find(const zs_call_t *call);
void zs_repeat_register(zs_call_t *call);
void zs_repeat_unregister(zs_call_t *call);

/*
 * Notes what the output holds, once earlier calls are done with it. The input is settled. `last` is
 * the call that has just ended, and that `call` waited for, if there is one.
 */
void zs_repeat_take_digests(zs_call_t *call, const zs_call_t *last);
void zs_repeat_cleanup(zs_call_t *call);

/* A tensor's digest is the sum of its shards' of this kind, so that hosts can add theirs up. */
zs_digest_t zs_digest_of_shard(int rank, zs_digest_t shard);

static inline zs_digest_t zs_digests_add(zs_digest_t a, zs_digest_t b)
{
    return (zs_digest_t){a.low + b.low, a.high + b.high};
}

/* Of any gather. */
zs_digest_t zs_repeat_input_digest(const zs_call_t *call);
/* Every rank sends what the output holds. */
void zs_repeat_note_unchanged(zs_call_t *call);

#endif
