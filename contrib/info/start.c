/* A job of one process, without mpirun, which could start daemons all over an allocation. */
#include "checks.h"
#include "child.h"
#include "report.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MPI_SONAME "libmpi.so.40"

/* Under mpirun or srun, these would make MPI_Init join that job. */
static bool is_launchers(const char *entry)
{
    static const char *const starts[] = {"PMIX_",         "PMI_",          "SLURM_",
                                         "FLUX_",         "OMPI_MCA_ess",  "OMPI_MCA_orte_",
                                         "OMPI_MCA_pmix", "OMPI_APP_CTX_", "OMPI_COMM_WORLD_"};

    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
        if (strncmp(entry, starts[i], strlen(starts[i])) == 0) {
            return strncmp(entry, "PMIX_MCA_", strlen("PMIX_MCA_")) != 0 &&
                   strncmp(entry, "PMIX_INSTALL_", strlen("PMIX_INSTALL_")) != 0 &&
                   strncmp(entry, "PMIX_PREFIX=", strlen("PMIX_PREFIX=")) != 0;
        }
    }
    return false;
}

static void isolate(void)
{
    char **kept = environ;

    for (char **entry = environ; *entry; entry++) {
        if (!is_launchers(*entry)) {
            *kept++ = *entry;
        }
    }
    *kept = NULL;
    setenv("OMPI_MCA_coll", "zshard", 1);
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", "self", 1);
    /* The user's last trace must not be overwritten. */
    setenv("OMPI_MCA_coll_zshard_trace", "", 1);
}

static void start_and_stop(void *state)
{
    const char *folder = *(const char **)state;

    isolate();
    void *library = dlopen(text_of("%s/" MPI_SONAME, folder), RTLD_NOW | RTLD_GLOBAL);
    library = library ? library : dlopen(MPI_SONAME, RTLD_NOW | RTLD_GLOBAL);
    int (*init)(int *, char ***) = library ? dlsym(library, "MPI_Init") : NULL;
    int (*finalize)(void) = init ? dlsym(library, "MPI_Finalize") : NULL;
    if (!finalize) {
        fputs(dlerror(), stderr);
        _exit(1);
    }
    if (init(NULL, NULL) != 0 || finalize() != 0) {
        _exit(1);
    }
}

/* The component's messages say what is wrong, and in a last sentence what to do. */
static bool report_message(const char *output, const char *start, const char *subject,
                           const char *remedy)
{
    bool is_reported = false;

    for (const char *at = output; (at = strstr(at, start)); at += strlen(start)) {
        const char *message = line_after(at, start);
        const char *fix = strstr(message, remedy);

        if (fix) {
            report_problem(text_of("%s%.*s", subject, (int)(fix - message + 1), message), fix + 2);
            is_reported = true;
        }
    }
    return is_reported;
}

void check_start(const open_mpi_t *open_mpi)
{
    const char *folder = open_mpi_answer(open_mpi, "path:libdir:");

    /* It would fail for the same reason, and less clearly. */
    if (has_problems()) {
        report_fact("MPI_Init", "not tried");
        return;
    }
    folder = folder ? folder : "/usr/lib";
    child_t child = child_call(start_and_stop, &folder, sizeof folder);
    report_fact("MPI_Init", child.failure ? "fails with zshard" : "works with zshard");
    report_message(child.output, "zshard: ignoring the unknown parameter ",
                   "There is no parameter ", ". `ompi_info");
    if (!report_message(child.output, "zshard: rank 0: coll_zshard_", "coll_zshard_",
                        ". Set it to ") &&
        child.failure) {
        report_problem(
            text_of("A job of one process on zshard %s%s", child.failure, child_said(child.output)),
            "Mend any other problem first. If `mpirun -n 1 zshard-bench` fails too, the fault is "
            "in Open MPI or its settings.");
    }
}
