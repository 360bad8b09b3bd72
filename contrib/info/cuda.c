/* What the build has for GPUs, and whether this host's driver and devices can run it. */
#include "checks.h"
#include "child.h"
#include "report.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "memory/cuda/survey.h"

static const char *version_text(int version)
{
    return text_of("%d.%d", version / 1000, version % 1000 / 10);
}

static bool is_off(const char *value)
{
    static const char *const words[] = {"0", "false", "no", "off", "disabled"};

    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(value, words[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* Whether the build has code of that `kind` for a capability from `least` to `most`. */
static bool has_code(const char *kind, int least, int most)
{
    for (const char *at = ZS_CUDA_CODE; (at = strstr(at, kind)); at++) {
        long capability = strtol(at + strlen(kind), NULL, 10);
        if (capability >= least && capability <= most) {
            return true;
        }
    }
    return false;
}

/* Machine code serves later GPUs of its generation. PTX serves all, if the driver knows it. */
static bool has_kernels(int capability, int driver)
{
    return has_code("sm_", capability / 10 * 10, capability) ||
           (has_code("compute_", 0, capability) && driver >= zs_cuda_toolkit);
}

static void check_devices(const zs_cuda_survey_t *found)
{
    int misfit = -1;

    if (found->device_count == 0) {
        report_fact("GPUs", "none");
    }
    for (int i = 0; i < found->device_count; i++) {
        const zs_surveyed_device_t *device = &found->devices[i];

        report_fact(text_of("GPU %d", i), text_of("%s, sm_%d, %s", device->name, device->capability,
                                                  size_text(device->bytes)));
        misfit = misfit < 0 && !has_kernels(device->capability, found->driver) ? i : misfit;
    }
    if (misfit >= 0) {
        int capability = found->devices[misfit].capability;
        report_problem(
            text_of("This build has no kernels that the driver can run on GPU %d (sm_%d).", misfit,
                    capability),
            text_of("Configure zshard --with-cuda-arch=%d, with a Toolkit that knows it.",
                    capability));
    }
}

static void survey(void *state)
{
    zs_cuda_survey(state);
}

static void check_driver(void)
{
    static const char mend[] = "Mend the driver until nvidia-smi works, or set coll_zshard_cuda=0 "
                               "if all buffers are on the host.";
    zs_cuda_survey_t found = {0};
    child_t child = child_call(survey, &found, sizeof found);

    if (child.failure) {
        report_fact("CUDA driver", "not usable");
        report_problem(text_of("CUDA's driver %s%s", child.failure, child_said(child.output)),
                       mend);
        return;
    }
    report_fact("CUDA driver", found.driver ? version_text(found.driver) : "none");
    if (!found.driver) {
        return;
    }
    /* Kernels run on older drivers only within their Toolkit's major version. */
    if (!found.is_whole || found.driver / 1000 < zs_cuda_toolkit / 1000) {
        report_problem(text_of("The driver, for CUDA %s, is too old for this build, of Toolkit %s.",
                               version_text(found.driver), version_text(zs_cuda_toolkit)),
                       text_of("Install a driver for CUDA %d or later, or build zshard with a "
                               "Toolkit no newer than the driver (12.0 at least).",
                               zs_cuda_toolkit / 1000));
    } else if (found.error[0]) {
        report_problem(text_of("CUDA's driver does not start: %s.", found.error), mend);
    } else {
        check_devices(&found);
    }
}

void check_cuda(const open_mpi_t *open_mpi)
{
    if (!zs_cuda_toolkit) {
        report_fact("CUDA", "not built, so all buffers must be on the host");
        return;
    }
    report_fact("CUDA", text_of("built with Toolkit %s, for %s", version_text(zs_cuda_toolkit),
                                ZS_CUDA_CODE));
    if (is_off(parameter_value(open_mpi, "cuda", "1"))) {
        report_fact("CUDA driver", "not loaded, as coll_zshard_cuda asks");
    } else {
        check_driver();
    }
}
