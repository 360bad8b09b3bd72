/* The process's UCP context and worker. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "ucx_tl/access.h"
#include "ucx_tl/internal.h"

zs_tl_t *zs_tl_create(zs_tl_error_t *error)
{
    zs_tl_t *tl = calloc(1, sizeof *tl);

    if (!tl) {
        zs_tl_fail(error, "out of memory");
        return NULL;
    }
    if (!zs_ucx_load(&tl->ucx, error)) {
        free(tl);
        return NULL;
    }
    pthread_mutex_init(&tl->lock, NULL);
    return tl;
}

/* With only that transport, or if it is NULL, with all that the user allows. */
static bool create_context(zs_tl_t *tl, const char *transport, zs_tl_error_t *error)
{
    const zs_ucx_setting_t settings[] = {
        {"TLS", transport},
        /* This context only maps memory: it opens no socket, pins no page and touches no GPU. */
        {"NET_DEVICES", ""},
        {"ACC_DEVICES", ""},
        /* Through this one, the endpoint to itself would take a peer's addresses for its own. */
        {"SELF_DEVICES", ""},
        /* A registration cache would patch the C library's munmap under the program's threads. */
        {"RCACHE_ENABLE", "no"},
        /* By default UCX ends with private memory, and a peer would find that out too late. */
        {"ALLOC_PRIO", "md:sysv,md:posix"},
        {0}};

    return zs_ucx_create_context(&tl->ucx, UCP_FEATURE_RMA, settings, &tl->context, error);
}

static bool create_worker(zs_tl_t *tl, zs_tl_error_t *error)
{
    const zs_ucx_t *ucx = &tl->ucx;
    ucp_address_t *address;
    size_t bytes;
    zs_access_t access;

    if (!zs_access_begin(&access, error)) {
        return false;
    }
    /* Its buffers carry none of our data, but UCX keeps pointers in them. */
    bool created = zs_ucx_create_worker(ucx, tl->context, &tl->worker, error);
    if (zs_access_close(&access, error) < 0 || !created ||
        !ZS_UCX(ucx, error, ucp_worker_get_address, tl->worker, &address, &bytes)) {
        return false;
    }
    bool fits = bytes <= sizeof tl->address.worker;
    if (fits) {
        memcpy(tl->address.worker, address, bytes);
    }
    ucx->ucp_worker_release_address(tl->worker, address);
    return fits || zs_tl_fail(error, "a worker address of %zu bytes is too long", bytes);
}

static zs_tl_identity_t own_identity(void)
{
    struct timespec now;
    struct stat namespace;

    clock_gettime(CLOCK_REALTIME, &now);
    return (zs_tl_identity_t){(uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
                              (uint64_t)getpid(),
                              stat("/proc/self/ns/pid", &namespace) == 0 ? namespace.st_ino : 0};
}

void zs_tl_leave_environment(zs_tl_t *tl)
{
    tl->leaves_environment = true;
}

void zs_tl_keep_to(zs_tl_t *tl, const zs_interfaces_t *interfaces)
{
    tl->interfaces = *interfaces;
    tl->has_interfaces = true;
}

/* The endpoints never carried a message, so they need no flush, and go with the worker. */
static void close_context(zs_tl_t *tl)
{
    if (tl->worker) {
        tl->ucx.ucp_worker_destroy(tl->worker);
    }
    if (tl->context) {
        tl->ucx.ucp_cleanup(tl->context);
    }
    tl->worker = NULL;
    tl->context = NULL;
}

static bool has_both_kinds(const zs_tl_t *tl)
{
    char *text = zs_ucx_describe(&tl->ucx, tl->context);
    bool has_both = text && strstr(text, " sysv/") && strstr(text, " posix/");

    free(text);
    return has_both;
}

static void make_base(zs_tl_t *tl, zs_tl_error_t *error)
{
    if (create_worker(tl, error)) {
        char *description = zs_ucx_describe(&tl->ucx, tl->context);
        zs_tl_make_base(tl, description, error);
        free(description);
    }
}

/*
 * A worker takes megabytes of each kind of shared memory, and fails if either runs out, though one
 * is enough. A small /dev/shm is left to Open MPI, whose sparse files get SIGBUS once it is full.
 */
static void start(zs_tl_t *tl, zs_tl_error_t *error)
{
    static const char *const kinds[] = {"sysv", "posix"};

    if (!create_context(tl, NULL, error)) {
        return;
    }
    bool has_choice = has_both_kinds(tl);
    if (!has_choice || !zs_is_dev_shm_small()) {
        make_base(tl, error);
    }
    for (size_t i = 0; has_choice && !tl->directory && i < sizeof kinds / sizeof *kinds; i++) {
        close_context(tl);
        if (create_context(tl, kinds[i], error)) {
            make_base(tl, error);
        }
    }
}

bool zs_tl_start(zs_tl_t *tl, zs_tl_error_t *error)
{
    zs_tl_error_t *why = &tl->why_not_started;

    if (!tl->tried_to_start) {
        tl->tried_to_start = true;
        tl->address.identity = own_identity();
        start(tl, why);
    }
    if (!tl->directory) {
        *error = *why;
    }
    return tl->directory != NULL;
}

bool zs_tl_address(zs_tl_t *tl, zs_tl_address_t *address, zs_tl_error_t *error)
{
    pthread_mutex_lock(&tl->lock);
    bool started = zs_tl_start(tl, error);
    if (started) {
        memcpy(address, &tl->address, sizeof *address);
    }
    pthread_mutex_unlock(&tl->lock);
    return started;
}

void zs_tl_destroy(zs_tl_t *tl)
{
    zs_tl_forget_peers(tl);
    for (uint32_t index = 0; index < ZS_TL_SEGMENTS; index++) {
        zs_tl_unmap(tl, index);
    }
    if (tl->directory) {
        tl->ucx.ucp_mem_unmap(tl->context, tl->base.memory);
    }
    close_context(tl);
    pthread_mutex_destroy(&tl->lock);
    free(tl);
}
