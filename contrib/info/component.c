/* Whether the user's Open MPI is the right one, and finds and accepts the component. */
#include "checks.h"
#include "report.h"
#include "search_path.h"

#include <string.h>

static const char *rebuild_for(const open_mpi_t *open_mpi)
{
    return text_of("Build zshard against this Open MPI (configure MPICC=%s)",
                   shell_word(text_of("%s/mpicc", folder_of(open_mpi->mpirun))));
}

static void report_load_error(const open_mpi_t *open_mpi, const char *copy)
{
    static const char mark[] = "unable to open mca_coll_zshard: ";
    const char *found = strstr(open_mpi->answers, mark);
    const char *reason = found ? found + strlen(mark) : "it gives no reason";

    report_problem(
        text_of("Open MPI cannot load %s: %.*s.", copy, (int)strcspn(reason, "\n"), reason),
        text_of("If a library is missing, install it or add its folder to LD_LIBRARY_PATH. Else: "
                "%s, and install it again.",
                rebuild_for(open_mpi)));
}

static void check_acceptance(const open_mpi_t *open_mpi, const char *copy, bool is_other_version)
{
    const char *misfit = open_mpi_answer(open_mpi, "zshard: built for ");

    /* In an Open MPI that does not fit, the component registers no parameters. */
    if (open_mpi_answer(open_mpi, "mca:coll:zshard:param:")) {
        report_fact("Component", text_of("%s, accepted", copy));
        check_start(open_mpi);
    } else if (misfit) {
        const char *remedy = strstr(misfit, " Build zshard");
        int length = (int)(remedy ? (size_t)(remedy - misfit) : strlen(misfit));

        report_fact("Component", text_of("%s, refused", copy));
        if (!is_other_version) {
            report_problem(text_of("The component was built for %.*s", length, misfit),
                           text_of("%s.", rebuild_for(open_mpi)));
        }
    } else {
        report_fact("Component", text_of("%s, not loaded", copy));
        report_load_error(open_mpi, copy);
    }
}

void check_component(const installation_t *ours, const open_mpi_t *open_mpi)
{
    bool is_other_version =
        open_mpi->version && strcmp(open_mpi->version, ours->open_mpi_version) != 0;

    report_fact("Open MPI", open_mpi->version
                                ? text_of("%s (%s)", open_mpi->version, open_mpi->mpirun)
                                : "not found");
    if (is_other_version) {
        report_problem(text_of("zshard was built for Open MPI %s, but %s belongs to Open MPI %s.",
                               ours->open_mpi_version, open_mpi->mpirun, open_mpi->version),
                       text_of("%s, or put the bin folder of Open MPI %s first on PATH.",
                               rebuild_for(open_mpi), ours->open_mpi_version));
    }
    if (!open_mpi->answers) {
        report_fact("Component", "not checked");
        report_problem(open_mpi->problem, open_mpi->fix);
        return;
    }
    const char *copy = check_search_path(ours, open_mpi);
    if (copy) {
        check_acceptance(open_mpi, copy, is_other_version);
    } else {
        report_fact("Component", "not found");
    }
}
