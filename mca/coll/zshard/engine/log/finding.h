/* This puts a finding of a result that is not finite into words. */
#ifndef ZS_ENGINE_LOG_FINDING_H
#define ZS_ENGINE_LOG_FINDING_H

#include "engine/base/text.h"
#include "engine/log/journal_format.h"

/* Whether a job of that size can have made it. The rest needs that. */
bool zs_finding_is_sound(const zs_finding_t *finding, int world_size);
/* "allreduce (...), call 3 on "name": rank 2 (host "b") passed ...", to the last full stop. */
void zs_describe_finding(zs_text_t *text, const zs_finding_t *finding);
/* An object, whose keys zshard-top.1 lists, or null. */
void zs_describe_finding_in_json(zs_text_t *text, const zs_finding_t *finding);

#endif
