#include "installation.h"

#include "report.h"

#include <limits.h>
#include <mpi.h> /* only for the version */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;

    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

const char *folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? text_of("%.*s", (int)(slash - path), path) : ".";
}

const char *real_path(const char *path)
{
    char resolved[PATH_MAX];

    return realpath(path, resolved) ? text_of("%s", resolved) : path;
}

/* A tree that was staged or moved keeps its shape, unless "make install" was given other folders.
 */
static const char *components_beside(const char *bin)
{
    const char *old_prefix = text_of("%s/", folder_of(ZS_BINDIR));
    const char *prefix = folder_of(bin);

    if (strncmp(ZS_COMPONENTDIR, old_prefix, strlen(old_prefix)) == 0) {
        const char *folder = text_of("%s/%s", prefix, &ZS_COMPONENTDIR[strlen(old_prefix)]);
        if (access(folder, F_OK) == 0) {
            return folder;
        }
    }
    return text_of("%s/lib/openmpi", prefix);
}

installation_t find_installation(void)
{
    installation_t ours = {
        ZS_BINDIR, ZS_COMPONENTDIR,
        text_of("%d.%d.%d", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION)};
    char program[PATH_MAX];

    if (realpath("/proc/self/exe", program) && !is_same_file(folder_of(program), ours.bin)) {
        ours.bin = folder_of(program);
        ours.components = components_beside(ours.bin);
    }
    return ours;
}
