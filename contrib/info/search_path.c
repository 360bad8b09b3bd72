/* Open MPI takes the first copy of a component, and stops at the first folder that it cannot read.
 */
#include "search_path.h"

#include "child.h"
#include "report.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PARAMETER "opal_mca_base_component_path"
#define VARIABLE "OMPI_MCA_" PARAMETER
#define ANSWER "mca:mca:base:param:mca_base_component_path:"

static bool is_system_default(const char *entry)
{
    return strcmp(entry, "SYSTEM_DEFAULT") == 0 || strcmp(entry, "SYS_DEFAULT") == 0;
}

static const char *folder_named(const char *entry, const open_mpi_t *open_mpi)
{
    const char *system = open_mpi_answer(open_mpi, "path:pkglibdir:");
    const char *home = getenv("HOME");

    if (strcmp(entry, "USER_DEFAULT") == 0 || strcmp(entry, "USR_DEFAULT") == 0) {
        return text_of("%s/.openmpi/components", home ? home : "");
    }
    return system && is_system_default(entry) ? system : entry;
}

static bool is_readable(const char *folder)
{
    return access(text_of("%s/.", folder), R_OK) == 0;
}

static bool is_default(const open_mpi_t *open_mpi)
{
    const char *source = open_mpi_answer(open_mpi, ANSWER "source:");

    return source && strcmp(source, "default") == 0;
}

/* The environment comes first, since ompi_info's lines cannot carry every name. */
static const char *present_path(const open_mpi_t *open_mpi)
{
    const char *path = getenv(VARIABLE);

    path = path ? path : open_mpi_answer(open_mpi, ANSWER "value:");
    path = path ? path : getenv("OMPI_MCA_mca_base_component_path");
    return path ? path : "";
}

static bool has_long_name(const char *path)
{
    FILE *file = fopen(path, "r");
    bool is_found = false;
    char line[4096];

    if (!file) {
        return false;
    }
    while (fgets(line, sizeof line, file)) {
        is_found |= strncmp(line + strspn(line, " \t"), PARAMETER, strlen(PARAMETER)) == 0;
    }
    fclose(file);
    return is_found;
}

/*
 * Debian's mpirun 5 gives its ranks PMIx's path under the short name, which ompi_info never sees.
 * That beats all but the long name in the environment, or in the user's file, which mpirun exports.
 * Other builds keep their system's file under their prefix.
 */
static bool mpirun_may_replace(const open_mpi_t *open_mpi, const char *source)
{
    const char *prefix = open_mpi_answer(open_mpi, "path:prefix:");
    const char *home = getenv("HOME");
    const char *place = line_after(source, "file ("); /* then "PATH:LINE)" */
    const char *colon = place ? strrchr(place, ':') : NULL;

    if (open_mpi->version[0] < '5' || getenv(VARIABLE)) {
        return false;
    }
    const char *file = colon ? text_of("%.*s", (int)(colon - place), place) : "";
    bool is_safe =
        (home && is_same_file(file, text_of("%s/.openmpi/mca-params.conf", home))) ||
        (prefix && is_same_file(file, text_of("%s/etc/openmpi-mca-params.conf", prefix)));
    return !is_safe || !has_long_name(file);
}

typedef struct {
    const char *copy;    /* the first that Open MPI comes to */
    const char *stop;    /* the folder at which it gives up */
    bool has_ours;       /* anywhere on the path */
    bool reaches_system; /* Open MPI's own components */
} scan_t;

static scan_t scan_path(const char *path, const installation_t *ours, const open_mpi_t *open_mpi)
{
    const char *system = folder_named("SYSTEM_DEFAULT", open_mpi);
    scan_t scan = {.reaches_system = !is_readable(system)}; /* they may all be built in */

    for (const char *entry; (entry = next_entry(&path));) {
        const char *folder = folder_named(entry, open_mpi);
        const char *file = text_of("%s/" COMPONENT_FILE, folder);

        scan.has_ours |= is_same_file(folder, ours->components);
        if (scan.stop || !*entry) {
            continue;
        }
        if (!is_readable(folder)) {
            scan.stop = folder;
        } else if (!scan.copy && access(file, F_OK) == 0) {
            scan.copy = file;
        }
        scan.reaches_system |= is_same_file(folder, system);
    }
    return scan;
}

const char *check_search_path(const installation_t *ours, const open_mpi_t *open_mpi)
{
    const char *path = present_path(open_mpi);
    const char *source = open_mpi_answer(open_mpi, ANSWER "source:");
    const char *file = text_of("%s/" COMPONENT_FILE, ours->components);
    const char *fix =
        text_of("eval \"$(%s --env)\"", shell_word(text_of("%s/zshard-info", ours->bin)));
    scan_t scan = scan_path(path, ours, open_mpi);

    source = source ? source : "unknown";
    report_fact("Search path", text_of("%s (source: %s)", path, source));
    if (access(file, R_OK) != 0) {
        report_problem(
            text_of("This installation's component, %s, is missing or unreadable.", file),
            "Run make install, and use the zshard-info that it installs.");
    } else if (scan.stop && scan.has_ours && !scan.copy) {
        report_problem(text_of("Open MPI stops searching at %s, which does not exist or cannot be "
                               "read, before it comes to zshard.",
                               scan.stop),
                       fix);
    } else if (!scan.copy) {
        report_problem(is_default(open_mpi)
                           ? "The search path is not set, so Open MPI does not find zshard."
                           : text_of("The search path lacks %s.", ours->components),
                       fix);
    } else if (!is_same_file(scan.copy, file)) {
        report_problem(
            text_of("Open MPI takes another copy, %s, and not this installation's.", scan.copy),
            fix);
    } else if (!scan.reaches_system) {
        report_problem(scan.stop
                           ? text_of("Open MPI stops searching at %s, which does not exist or "
                                     "cannot be read, before it comes to its own components.",
                                     scan.stop)
                           : "The search path lacks SYSTEM_DEFAULT, Open MPI's own folder.",
                       fix);
    } else if (mpirun_may_replace(open_mpi, source) &&
               !is_same_file(folder_of(scan.copy), folder_named("SYSTEM_DEFAULT", open_mpi))) {
        report_problem("Open MPI 5's mpirun may replace a search path that is not set as " PARAMETER
                       " in the environment or in ~/.openmpi/mca-params.conf.",
                       fix);
    }
    return scan.copy;
}

/* Folders that are missing here may exist on other hosts, so they stay, but where they hide none.
 */
static const char *path_with_zshard(const installation_t *ours, const open_mpi_t *open_mpi)
{
    const char *path = present_path(open_mpi);
    const char *front = ours->components, *back = "";
    bool has_system = false;

    for (const char *entry; (entry = next_entry(&path));) {
        const char *folder = folder_named(entry, open_mpi);

        if (is_system_default(entry) ||
            (is_default(open_mpi) &&
             strcmp(entry, folder_named("SYSTEM_DEFAULT", open_mpi)) == 0)) {
            front = has_system ? front : text_of("%s:SYSTEM_DEFAULT", front);
            has_system = true;
        } else if (!*entry || is_same_file(folder, ours->components)) {
            continue;
        } else if (is_readable(folder)) {
            front = text_of("%s:%s", front, entry);
        } else if (!is_default(open_mpi)) {
            back = text_of("%s:%s", back, entry);
        }
    }
    return text_of("%s%s%s", front, has_system ? "" : ":SYSTEM_DEFAULT", back);
}

static bool is_on_path(const char *wanted)
{
    const char *folders = getenv("PATH");

    for (const char *folder; (folder = next_entry(&folders));) {
        if (folder[0] == '/' && is_same_file(folder, wanted)) {
            return true;
        }
    }
    return false;
}

static bool refuse(const char *why)
{
    fputs("zshard-info: ", stderr);
    print_plainly(stderr, why);
    fputc('\n', stderr);
    return false;
}

bool print_environment(const installation_t *ours)
{
    if (strchr(ours->components, ':') || strchr(ours->bin, ':')) {
        return refuse(text_of("a search path cannot hold %s. Install zshard where there is no "
                              "colon in the name.",
                              ours->components));
    }
    if (access(text_of("%s/" COMPONENT_FILE, ours->components), R_OK) != 0) {
        return refuse(text_of("there is no component in %s. Run make install, and use the "
                              "zshard-info that it installs.",
                              ours->components));
    }
    /* The variable would override a path from a parameter file, which only Open MPI can tell. */
    open_mpi_t open_mpi = getenv(VARIABLE) ? (open_mpi_t){0} : find_open_mpi(ours);
    printf("export " VARIABLE "=%s\n", shell_word(path_with_zshard(ours, &open_mpi)));
    if (!is_on_path(ours->bin)) {
        printf("export PATH=%s\"${PATH:+:$PATH}\"\n", shell_word(ours->bin));
    }
    return true;
}
