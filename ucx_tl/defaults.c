/*
 * Our defaults for the network's UCX. They go by the environment because their names for
 * ucp_config_modify differ between releases. docs/parameters.md lists them.
 */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ucx_tl/net_internal.h"

static const struct {
    const char *name;
    const char *value;   /* NULL if it depends on the host */
    const char *partner; /* if that is set, this must suit it */
} defaults[] = {
    /* Over a cut link, a blocking connect would hold up the very report of that. */
    {"UCX_TCP_CONN_NB", "y", NULL},
    /* UCX would make a system call for every 8 KiB. This leaves 256 KiB room for headers. */
    {"UCX_TCP_TX_SEG_SIZE", "260K", "UCX_TCP_RX_SEG_SIZE"},
    {"UCX_TCP_RX_SEG_SIZE", "260K", "UCX_TCP_TX_SEG_SIZE"},
    /* An idle connection lasts through ZS_OUTAGE_SECONDS, as one with data under way does. */
    {"UCX_TCP_KEEPINTVL", "10s", NULL},
    {"UCX_TCP_KEEPCNT", "100", NULL},
    /* On RDMA, one of these probes that meets an outage ends its endpoint within seconds. */
    {"UCX_KEEPALIVE_INTERVAL", "inf", NULL},
    {"UCX_TCP_BRIDGE_ENABLE", NULL, NULL},
    {"UCX_TCP_PORT_RANGE", NULL, NULL}};

enum { COUNT = sizeof defaults / sizeof *defaults, BRIDGES = COUNT - 2, PORTS };

static bool file_sets(const char *folder, const char *below, const char *name)
{
    char text[PATH_MAX];
    size_t length = strlen(name);
    bool sets = false;

    if (!folder || snprintf(text, sizeof text, "%s%s/ucx.conf", folder, below) >= PATH_MAX) {
        return false;
    }
    FILE *file = fopen(text, "re");
    if (!file) {
        return false;
    }
    while (!sets && fgets(text, sizeof text, file)) {
        const char *word = text + strspn(text, " \t");
        sets = strcspn(word, " \t=:") == length && strncmp(word, name, length) == 0;
    }
    (void)fclose(file);
    return sets;
}

/* No call of UCX tells where a value came from, so this looks where UCX does. */
bool zs_ucx_is_set(const zs_ucx_t *ucx, const char *name)
{
    char libraries[PATH_MAX] = ZS_UCX_LIBDIR;
    Dl_info loaded;

    if (dladdr((void *)ucx->ucs_status_string, &loaded) && strchr(loaded.dli_fname, '/')) {
        (void)snprintf(libraries, sizeof libraries, "%.*s",
                       (int)(strrchr(loaded.dli_fname, '/') - loaded.dli_fname), loaded.dli_fname);
    }
    return getenv(name) || file_sets("/etc/ucx", "", name) ||
           file_sets(libraries, "/../etc", name) || file_sets(libraries, "/../etc/ucx", name) ||
           file_sets(getenv("HOME"), "", name) || file_sets(getenv("UCX_CONFIG_DIR"), "", name) ||
           file_sets(".", "", name);
}

/* NULL leaves it to UCX. */
static const char *value_of(const zs_tl_t *tl, int setting)
{
    /* Newer releases skip bridges, though one may hold the host's only address. */
    for (uint32_t i = 0; setting == BRIDGES && i < tl->interfaces.count; i++) {
        if (zs_interface_is_bridge(tl->interfaces.entries[i].name)) {
            return "y";
        }
    }
    return setting == PORTS && tl->ports[0] ? tl->ports : defaults[setting].value;
}

unsigned zs_ucx_set_defaults(const zs_tl_t *tl)
{
    const char *values[COUNT];
    unsigned ours = 0;

    for (int i = 0; i < COUNT; i++) {
        bool is_set = zs_ucx_is_set(&tl->ucx, defaults[i].name) ||
                      (defaults[i].partner && zs_ucx_is_set(&tl->ucx, defaults[i].partner));
        values[i] = is_set ? NULL : value_of(tl, i);
    }
    for (int i = 0; i < COUNT; i++) {
        if (values[i]) {
            setenv(defaults[i].name, values[i], 0);
            ours |= 1U << i;
        }
    }
    return ours;
}

void zs_ucx_unset_defaults(unsigned ours)
{
    for (int i = 0; i < COUNT; i++) {
        if (ours >> i & 1) {
            unsetenv(defaults[i].name);
        }
    }
}
