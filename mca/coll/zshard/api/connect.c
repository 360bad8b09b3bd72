/* Finds the component that Open MPI has loaded. */
#include "api/checks.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static const zs_bridge_t *_Atomic found;

static int copy_plugin_path(struct dl_phdr_info *object, size_t size, void *path)
{
    const char *slash = strrchr(object->dlpi_name, '/');

    (void)size;
    return slash && strcmp(slash + 1, "mca_coll_zshard.so") == 0 &&
           snprintf(path, PATH_MAX, "%s", object->dlpi_name) < PATH_MAX;
}

/* The handle is never closed, so that the table outlives MPI_Finalize. */
static const zs_bridge_t *find(void)
{
    const zs_bridge_t *bridge = atomic_load(&found);
    char path[PATH_MAX];

    if (!bridge && dl_iterate_phdr(copy_plugin_path, path)) {
        void *plugin = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
        bridge = plugin ? dlsym(plugin, "mca_coll_zshard_bridge") : NULL;
        atomic_store(&found, bridge);
    }
    return bridge;
}

static bool is_of_this_release(const zs_bridge_t *bridge)
{
    return strcmp(bridge->version, ZS_VERSION) == 0;
}

const zs_bridge_t *zs_connect(void)
{
    const zs_bridge_t *bridge = find();

    return bridge && is_of_this_release(bridge) && bridge->is_running() ? bridge : NULL;
}

static bool mpi_is_running(void)
{
    int has_begun = 0;
    int has_ended = 0;

    PMPI_Initialized(&has_begun);
    PMPI_Finalized(&has_ended);
    return has_begun && !has_ended;
}

static void explain(char *text, size_t bytes)
{
    const zs_bridge_t *bridge = find();

    if (bridge && !is_of_this_release(bridge)) {
        (void)snprintf(text, bytes,
                       "zshard: libzshard is of release %s, and the component of %.32s. Use both "
                       "from one installation; zshard-info shows which component Open MPI finds.",
                       ZS_VERSION, bridge->version);
    } else if (mpi_is_running()) {
        (void)snprintf(text, bytes,
                       "zshard: this program calls libzshard, but the component is not running. "
                       "Start it with \"mpirun --mca coll zshard\"; zshard-info checks the "
                       "installation.");
    } else {
        (void)snprintf(text, bytes,
                       "zshard: libzshard works only between MPI_Init and MPI_Finalize, or in a "
                       "session, and under \"mpirun --mca coll zshard\".");
    }
}

int zs_refuse(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static char said[MPI_MAX_ERROR_STRING];
    static int code = MPI_ERR_UNSUPPORTED_OPERATION;
    char text[MPI_MAX_ERROR_STRING];

    explain(text, sizeof text);
    pthread_mutex_lock(&lock);
    if (strcmp(text, said) != 0) {
        char line[sizeof text + 1];
        memcpy(said, text, sizeof said);
        (void)snprintf(line, sizeof line, "%s\n", text);
        (void)fputs(line, stderr);
        if (!mpi_is_running() ||
            PMPI_Add_error_code(MPI_ERR_UNSUPPORTED_OPERATION, &code) != MPI_SUCCESS ||
            PMPI_Add_error_string(code, text) != MPI_SUCCESS) {
            code = MPI_ERR_UNSUPPORTED_OPERATION;
        }
    }
    int result = code;
    pthread_mutex_unlock(&lock);
    return result;
}
