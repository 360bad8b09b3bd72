/* This compares two whole footprints, however large. */
#ifndef ZS_ENGINE_BASE_CLAIMS_OVERLAP_H
#define ZS_ENGINE_BASE_CLAIMS_OVERLAP_H

#include "engine/base/claims/footprint.h"

/* Whether they share a byte. Neither is empty. Without memory it is slower, and just as exact. */
bool zs_footprints_meet(zs_footprint_t a, zs_footprint_t b);

#endif
