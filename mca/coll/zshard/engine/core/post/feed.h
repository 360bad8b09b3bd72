/*
 * Spares a large post its bucket when all ranks are posting the call at once: each then feeds its
 * pipe from the send buffer, as a blocking call does, and the call is over when the post returns.
 *
 * A rank shows on its control block that it is posting, and looks for the others while it fills the
 * first half of its bucket. That is only a hint, and the header is one that any call could write.
 * If the ranks misjudge, or one stops, a post fills the rest of its bucket and returns. Its call
 * then goes on through the pipe, from there.
 *
 * A broadcast's root instead feeds its bucket, after the header that names it: see run/follow.h.
 *
 * While the feed is on, the call is its poster's to run, like a blocking one.
 */
#ifndef ZS_ENGINE_CORE_POST_FEED_H
#define ZS_ENGINE_CORE_POST_FEED_H

#include "engine/state/call.h"

/* Needs the lock. The others need no lock to be held. */
bool zs_feed_applies(const zs_call_t *call);
/* Fills a bucket, or turns the feed on. `ticket` is that of the header to come. */
void zs_feed_begin(zs_call_t *call, uint64_t ticket);
/* Once the call is enqueued. It ends here, or its send buffer is free. */
void zs_feed_run(zs_call_t *call);

#endif
