/* Joins other hosts' summaries with this one's. Every length from the wire is checked before use.
 */
#ifndef ZS_ENGINE_MATCH_JOIN_H
#define ZS_ENGINE_MATCH_JOIN_H

#include "engine/match/agreement.h"

/* Checks what a source has sent, and restores the zeroes that it has left out. */
bool zs_agreement_admit(zs_agreement_t *agreement, int edge, zs_span_t slots, zs_packet_t **place);
/* All the level's sources have arrived. False without memory, or if one is refused. */
bool zs_agreement_join(zs_agreement_t *agreement, const zs_level_t *level);

#endif
