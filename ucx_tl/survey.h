/* ucx_tl/ is UCX's side. This is what zshard-info asks of it, each in a process of its own. */
#ifndef ZS_UCX_TL_SURVEY_H
#define ZS_UCX_TL_SURVEY_H

#include <limits.h>

#include "ucx_tl/ucx_tl.h"

typedef struct {
    char version[32]; /* empty if UCX cannot be loaded */
    char library[PATH_MAX];
    char transports[4096]; /* each as "tcp/eth0", that the present settings allow */
    bool has_cuda;
    zs_tl_error_t error;
} zs_tl_survey_t;

/* `found` starts as all zeroes. Opens no connection. */
void zs_tl_survey(zs_tl_survey_t *found);

/* Whether this process can read a segment of another, which it forks before it loads UCX. */
bool zs_tl_try_sharing(zs_tl_error_t *error);

#endif
