/*
 * Tells a bundle's Open MPI, PMIx, PRRTE, UCX and hwloc where the bundle lies now. They read that
 * from the environment only, and contrib/bundle makes them depend on this library. So a program
 * that starts without the bundle's mpirun is served too, and the user's shell is left as it is.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

const char *zs_bundle_libraries(void);

static char root[PATH_MAX];
static char libraries[PATH_MAX];

static _Noreturn void refuse(const char *why)
{
    (void)fprintf(stderr, "zshard: the bundle in %s cannot run: %s.\n", root, why);
    _exit(EXIT_FAILURE);
}

/* The value is the path of a folder in the bundle. Another MPI's module may have set the name. */
static void set(const char *project, const char *name, const char *folder, const char *package)
{
    char *variable;
    char *value;

    if (asprintf(&variable, "%s_%s", project, name) < 0 ||
        asprintf(&value, "%s%s%s", root, folder, package) < 0) {
        refuse("there is no memory");
    }
    /* A rank inherits them all, and setenv is not safe beside its other threads. */
    const char *present = getenv(variable);
    if ((!present || strcmp(present, value) != 0) && setenv(variable, value, 1) != 0) {
        refuse("there is no memory");
    }
    free(variable);
    free(value);
}

static void relocate(const char *project, const char *package)
{
    static const char *const folders[][2] = {
        {"PREFIX", ""},        {"EXEC_PREFIX", ""},        {"BINDIR", "/bin"},
        {"LIBDIR", "/lib"},    {"INCLUDEDIR", "/include"}, {"DATAROOTDIR", "/share"},
        {"DATADIR", "/share"}, {"SYSCONFDIR", "/etc"},
    };

    for (size_t i = 0; i < LENGTH(folders); i++) {
        set(project, folders[i][0], folders[i][1], "");
    }
    set(project, "PKGLIBDIR", "/lib/", package);
    set(project, "PKGDATADIR", "/share/", package);
    set(project, "PKGINCLUDEDIR", "/include/", package);
}

/* For ucx_tl/library.c. */
const char *zs_bundle_libraries(void)
{
    return libraries;
}

static void cut_last_name(char *path)
{
    char *slash = strrchr(path, '/');

    if (slash) {
        *slash = '\0';
    }
}

/* This library lies in ROOT/lib/private. */
__attribute__((constructor)) static void relocate_all(void)
{
    static const char *const staging[] = {"OPAL_DESTDIR", "PMIX_DESTDIR", "PRTE_DESTDIR"};
    Dl_info self;

    if (!dladdr(root, &self) || !realpath(self.dli_fname, libraries)) {
        refuse("it cannot find its own folder");
    }
    cut_last_name(libraries);
    memcpy(root, libraries, sizeof root);
    cut_last_name(root);
    cut_last_name(root);
    if (strpbrk(root, ":,$")) {
        refuse("Open MPI takes a colon, a comma or a dollar sign in a path for syntax. Move the "
               "bundle to a path without them");
    }
    for (size_t i = 0; i < LENGTH(staging); i++) {
        unsetenv(staging[i]);
    }
    relocate("OPAL", "openmpi");
    relocate("PMIX", "pmix");
    relocate("PRTE", "prte");
    /* They would otherwise load the plugins of the machine's own UCX and hwloc. */
    set("UCX", "MODULE_DIR", "/lib/private/", "ucx");
    set("HWLOC", "PLUGINS_PATH", "/lib/private/", "hwloc");
}
