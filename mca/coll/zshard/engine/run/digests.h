/* Finds what a repeated gather need not write, on one host: see guard/repeat.h. */
#ifndef ZS_ENGINE_RUN_DIGESTS_H
#define ZS_ENGINE_RUN_DIGESTS_H

#include "engine/state/match.h"

/* Whether all ranks repeat, and all have what all would send. Then nothing is left to do. */
bool zs_repeat_changes_nothing(zs_call_t *call);
/* Puts the input's digest in this rank's pipe, if a repeating rank has no other way to it. */
void zs_repeat_offer_digest(zs_call_t *call);
/* Finds the shards to leave alone. False while a digest is yet to appear in some pipe. */
bool zs_repeat_compare(zs_call_t *call);

#endif
