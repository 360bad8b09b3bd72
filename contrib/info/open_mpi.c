#include "open_mpi.h"

#include "child.h"
#include "report.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *next_entry(const char **list)
{
    const char *start = *list;

    if (!start) {
        return NULL;
    }
    size_t length = strcspn(start, ":");
    *list = start[length] ? start + length + 1 : NULL;
    return text_of("%.*s", (int)length, start);
}

static const char *program_in(const char *folder, const char *name)
{
    const char *path = text_of("%s/%s", *folder ? folder : ".", name);
    struct stat file;

    return stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0 ? path : NULL;
}

static const char *program_on_path(const char *name)
{
    const char *folders = getenv("PATH");
    const char *path = NULL;

    for (const char *folder; !path && (folder = next_entry(&folders));) {
        path = program_in(folder, name);
    }
    return path;
}

/* Without a suffix such as "rc1", which the component does not compare either. */
static const char *version_after(const char *output, const char *mark)
{
    const char *found = strstr(output, mark);
    const char *number = found ? found + strlen(mark) : "";

    return isdigit((unsigned char)*number)
               ? text_of("%.*s", (int)strspn(number, "0123456789."), number)
               : NULL;
}

static void ask_mpirun(open_mpi_t *open_mpi)
{
    /* Without its own components, 4.1's does not even know this option. */
    const char *settings[] = {"OMPI_MCA_opal_mca_base_component_path=SYSTEM_DEFAULT", NULL};
    child_t child = child_run((const char *[]){open_mpi->mpirun, "--version", NULL}, settings);

    open_mpi->version = child.failure ? NULL : version_after(child.output, "(Open MPI) ");
    if (!open_mpi->version) {
        open_mpi->problem =
            text_of("%s %s%s", open_mpi->mpirun,
                    child.failure ? child.failure : "is not Open MPI's", child_said(child.output));
    }
}

/* mpirun may be a link into its installation, or a site's wrapper that lies elsewhere. */
static const char *find_ompi_info(const char *mpirun)
{
    const char *path = program_in(folder_of(real_path(mpirun)), "ompi_info");

    path = path ? path : program_in(folder_of(mpirun), "ompi_info");
    return path ? path : program_on_path("ompi_info");
}

static void ask_ompi_info(open_mpi_t *open_mpi, const char *ompi_info)
{
    /* The component explains a misfit only where it is asked for. */
    const char *settings[] = {"OMPI_MCA_coll=zshard",
                              open_mpi->version[0] < '5'
                                  ? "OMPI_MCA_opal_mca_base_component_show_load_errors=1"
                                  : "OMPI_MCA_opal_mca_base_component_show_load_errors=all",
                              NULL};
    child_t child = child_run(
        (const char *[]){ompi_info, "--parsable", "--all", "--level", "9", NULL}, settings);
    const char *version = version_after(child.output, "ompi:version:full:");

    if (child.failure || !version) {
        /* Its own lines would hide a complaint. */
        const char *complaint = version ? "" : child.output;
        open_mpi->problem =
            text_of("%s %s%s", ompi_info, child.failure ? child.failure : "gave no version",
                    child_said(complaint));
        open_mpi->fix = "Run ompi_info yourself. If it works without the search path, a component "
                        "there is broken: build and install that again.";
    } else if (strcmp(version, open_mpi->version) != 0) {
        open_mpi->problem = text_of("%s is of Open MPI %s, but %s is of %s.", open_mpi->mpirun,
                                    open_mpi->version, ompi_info, version);
        open_mpi->fix = "Let PATH and LD_LIBRARY_PATH name the folders of one Open MPI only.";
    } else {
        open_mpi->answers = child.output;
    }
}

open_mpi_t find_open_mpi(const installation_t *ours)
{
    open_mpi_t open_mpi = {
        .mpirun = program_on_path("mpirun"),
        .fix = text_of("Put the bin folder of Open MPI %s first on PATH, or load its module.",
                       ours->open_mpi_version)};

    if (!open_mpi.mpirun) {
        open_mpi.problem = "There is no mpirun on PATH.";
        return open_mpi;
    }
    ask_mpirun(&open_mpi);
    if (!open_mpi.version) {
        return open_mpi;
    }
    const char *ompi_info = find_ompi_info(open_mpi.mpirun);
    if (ompi_info) {
        ask_ompi_info(&open_mpi, ompi_info);
    } else {
        open_mpi.problem = text_of("There is no ompi_info beside %s or on PATH.", open_mpi.mpirun);
    }
    return open_mpi;
}

const char *open_mpi_answer(const open_mpi_t *open_mpi, const char *key)
{
    const char *value = open_mpi->answers ? line_after(open_mpi->answers, key) : NULL;
    size_t length = value ? strlen(value) : 0;

    /* A value with a colon comes in quotes. */
    if (length > 2 && strchr(value, ':') && value[0] == '"' && value[length - 1] == '"') {
        return text_of("%.*s", (int)length - 2, value + 1);
    }
    return value;
}

const char *parameter_value(const open_mpi_t *open_mpi, const char *name, const char *initial)
{
    const char *given =
        open_mpi_answer(open_mpi, text_of("mca:coll:zshard:param:coll_zshard_%s:value:", name));

    given = given ? given : getenv(text_of("OMPI_MCA_coll_zshard_%s", name));
    given = given ? given : initial;
    /* The component ignores blanks around a value too. */
    char *value = text_of("%s", given + strspn(given, " \t"));
    for (size_t end = strlen(value); end > 0 && isspace((unsigned char)value[end - 1]);) {
        value[--end] = '\0';
    }
    return value;
}
