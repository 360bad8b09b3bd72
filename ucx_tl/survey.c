#include "ucx_tl/survey.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ucx_tl/library.h"

enum { TRIAL_BYTES = 1 << 20 };

static const char greeting[] = "zshard";

static void list_transports(const zs_ucx_t *ucx, ucp_context_h context, zs_tl_survey_t *found)
{
    char *text = zs_ucx_describe(ucx, context), *rest = text;

    for (const char *line; (line = strsep(&rest, "\n"));) {
        size_t used = strlen(found->transports);
        if (strstr(line, " resource ")) {
            snprintf(found->transports + used, sizeof found->transports - used, "%s",
                     strrchr(line, ' ') + (used == 0));
        }
    }
    free(text);
}

void zs_tl_survey(zs_tl_survey_t *found)
{
    zs_ucx_t ucx;
    Dl_info where;
    ucp_context_h context;

    if (!zs_ucx_load(&ucx, &found->error) || !dladdr(ucx.ucp_init_version, &where)) {
        return;
    }
    snprintf(found->version, sizeof found->version, "%s", ucx.ucp_get_version_string());
    snprintf(found->library, sizeof found->library, "%s", where.dli_fname);
    if (zs_ucx_create_context(&ucx, UCP_FEATURE_TAG, &(zs_ucx_setting_t){0}, &context,
                              &found->error)) {
        list_transports(&ucx, context, found);
        found->has_cuda = zs_ucx_has_cuda(&ucx, context);
        ucx.ucp_cleanup(context);
    }
}

typedef struct {
    zs_tl_address_t address;
    uint32_t segment; /* 0 after an error */
    zs_tl_error_t error;
} offer_t;

/* Keeps the segment until the other end is closed. */
static void offer_segment(int line)
{
    offer_t offer = {0};
    zs_tl_segment_t segment;
    zs_tl_t *tl = zs_tl_create(&offer.error);

    if (tl && zs_tl_address(tl, &offer.address, &offer.error) &&
        zs_tl_segment_create(tl, TRIAL_BYTES, &segment, &offer.error)) {
        memcpy(segment.base, greeting, sizeof greeting);
        offer.segment = segment.id;
    }
    send(line, &offer, sizeof offer, MSG_NOSIGNAL);
    recv(line, &offer, 1, 0);
    if (tl) {
        zs_tl_destroy(tl);
    }
}

static bool read_segment(int line, zs_tl_error_t *error)
{
    offer_t offer;

    if (recv(line, &offer, sizeof offer, MSG_WAITALL) != sizeof offer) {
        return zs_tl_fail(error, "a process crashed while it made a segment");
    }
    if (!offer.segment) {
        *error = offer.error;
        return false;
    }
    zs_tl_t *tl = zs_tl_create(error);
    zs_tl_peer_t *peer = tl ? zs_tl_connect(tl, &offer.address, error) : NULL;
    const char *base = peer ? zs_tl_segment_attach(peer, offer.segment, error) : NULL;
    bool is_shared = base && (memcmp(base, greeting, sizeof greeting) == 0 ||
                              zs_tl_fail(error, "a mapped segment has other bytes"));
    if (tl) {
        zs_tl_destroy(tl);
    }
    return is_shared;
}

bool zs_tl_try_sharing(zs_tl_error_t *error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) {
        return zs_tl_fail(error, "socketpair: %s", strerror(errno));
    }
    pid_t owner = fork();
    if (owner == 0) {
        close(ends[0]);
        offer_segment(ends[1]);
        _exit(0);
    }
    close(ends[1]);
    bool is_shared =
        owner > 0 ? read_segment(ends[0], error) : zs_tl_fail(error, "fork: %s", strerror(errno));
    close(ends[0]);
    if (owner > 0) {
        waitpid(owner, NULL, 0);
    }
    return is_shared;
}
