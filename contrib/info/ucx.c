/* UCX's version and transports, and whether ranks can share memory through it. */
#include "checks.h"
#include "child.h"
#include "report.h"

#include <stdlib.h>
#include <string.h>

#include "ucx_tl/survey.h"

static void survey(void *state)
{
    zs_tl_survey(state);
}

typedef struct {
    bool works;
    zs_tl_error_t error;
} sharing_t;

static void try_sharing(void *state)
{
    sharing_t *sharing = state;

    sharing->works = zs_tl_try_sharing(&sharing->error);
}

static void check_sharing(void)
{
    sharing_t sharing = {0};
    child_t child = child_call(try_sharing, &sharing, sizeof sharing);
    const char *transports = getenv("UCX_TLS");

    report_fact("UCX sharing", sharing.works ? "ranks can map each other's memory" : "none");
    if (!sharing.works) {
        report_problem(
            text_of("Ranks cannot share memory through UCX (%s), so they would use messages, "
                    "which is slower.",
                    child.failure ? text_of("the trial %s", child.failure) : sharing.error.text),
            text_of("Let UCX_TLS include sm%s, leave UCX_SHM_DEVICES unset, and see that there is "
                    "shared memory to spare.",
                    transports ? text_of(" (it is \"%s\")", transports) : ""));
    }
}

shared_kinds_t check_ucx(void)
{
    zs_tl_survey_t found = {0};
    child_t child = child_call(survey, &found, sizeof found);

    if (!found.version[0]) {
        report_fact("UCX", "not usable");
        report_problem(child.failure ? text_of("UCX %s%s", child.failure, child_said(child.output))
                                     : text_of("UCX cannot be loaded: %s.", found.error.text),
                       text_of("Install the UCX that zshard was built with (in %s) on this host, "
                               "or add its folder to LD_LIBRARY_PATH. Check the UCX_* settings.",
                               ZS_UCX_LIBDIR));
        return (shared_kinds_t){true, true};
    }
    report_fact("UCX", text_of("%s (%s)", found.version, found.library));
    report_fact("UCX transports",
                found.error.text[0] ? text_of("none (%s)", found.error.text) : found.transports);
    report_fact("UCX and CUDA",
                found.has_cuda ? "yes" : "no: GPU buffers cross hosts through host memory");
    check_sharing();

    shared_kinds_t kinds = {strstr(found.transports, "sysv/") != NULL,
                            strstr(found.transports, "posix/") != NULL};
    return kinds.sysv || kinds.posix ? kinds : (shared_kinds_t){true, true};
}
