/* Frees a send buffer once the post returns, or falls back on a checksum. Hold no lock. */
#ifndef ZS_ENGINE_RUN_BUCKET_H
#define ZS_ENGINE_RUN_BUCKET_H

#include "engine/state/call.h"

/* Whether the call has an input, and a chance to use it. */
bool zs_call_wants_bucket(const zs_call_t *call);
/* Sets its `source`, unless it has been here before. */
void zs_call_take_bucket(zs_call_t *call);
/* Both of those, and the copy. */
void zs_call_fill_bucket(zs_call_t *call);
/* The copy in steps, for an input on the host. Without a bucket, the part goes to the checksum. */
void zs_call_fill_part(zs_call_t *call, const zs_block_t *bucket, size_t start, size_t end);
void zs_call_fence_bucket(const zs_call_t *call);

#endif
