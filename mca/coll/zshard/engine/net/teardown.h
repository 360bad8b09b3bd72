/* Tells when no other host needs this process any more. */
#ifndef ZS_ENGINE_NET_TEARDOWN_H
#define ZS_ENGINE_NET_TEARDOWN_H

#include "engine/net/endpoints.h"

void zs_teardown_hear(zs_engine_t *engine, const zs_notice_t *notice);
/* Announces the teardown on each link, and returns whether any has yet to let this process go. */
bool zs_teardown_awaits_links(zs_engine_t *engine);

#endif
