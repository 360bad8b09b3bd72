/*
 * A link's endpoint. UCX gives up on connecting at the first error, which an outage brings within
 * seconds. So sends are held back until the endpoint is connected, and until then it can be made
 * again with no message lost or doubled.
 */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "ucx_tl/net_internal.h"

enum { MOST_CLOSING_POLLS = 100000 };

static const double SHORTEST_PAUSE = 0.25, LONGEST_PAUSE = 10;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void zs_link_fail(zs_link_t *link, const char *reason)
{
    if (!link->has_failed) {
        zs_tl_fail(&link->failure, "%s", reason);
        link->has_failed = true;
    }
}

const char *zs_link_failure(const zs_link_t *link)
{
    return link->has_failed ? link->failure.text : NULL;
}

bool zs_link_is_down(const zs_link_t *link)
{
    return link->has_failed || link->has_missed;
}

/* UCX calls this from its progress. A peer that has simply finished ends up here too, unnoticed. */
static void on_error(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    zs_link_t *link = argument;

    if (endpoint == link->endpoint) {
        link->error = status;
        if (link->state == ZS_LINK_CONNECTED) {
            zs_link_fail(link, link->net->ucx->ucs_status_string(status));
        }
    }
}

/* By force: a flush would need the peer, which may have ended. It has all that it needs. */
void zs_link_disconnect(zs_link_t *link)
{
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
    const zs_ucx_t *ucx = link->net->ucx;
    ucp_ep_h endpoint = link->endpoint;

    link->endpoint = NULL;
    void *request = endpoint ? ucx->ucp_ep_close_nbx(endpoint, &force) : NULL;
    if (UCS_PTR_IS_PTR(request)) {
        for (int polls = 0;
             polls < MOST_CLOSING_POLLS && ucx->ucp_request_check_status(request) == UCS_INPROGRESS;
             polls++) {
            ucx->ucp_worker_progress(link->net->worker);
        }
        ucx->ucp_request_free(request);
    }
    if (UCS_PTR_IS_PTR(link->flush)) {
        ucx->ucp_request_free(link->flush);
    }
    link->flush = NULL;
}

static void give_up(zs_link_t *link)
{
    link->state = ZS_LINK_IDLE;
    link->has_missed = true;
    zs_link_release_sends(link);
}

/* UCX reports an ended process as it does an outage, so only time tells them apart. */
static void miss(zs_link_t *link, const char *reason)
{
    double pause = (now() - link->first_attempt) / 4;

    zs_link_disconnect(link);
    if (link->last_attempt - link->first_attempt > ZS_OUTAGE_SECONDS) {
        zs_link_fail(link, reason);
        give_up(link);
        return;
    }
    pause = pause < SHORTEST_PAUSE ? SHORTEST_PAUSE : pause;
    link->next_attempt = now() + (pause < LONGEST_PAUSE ? pause : LONGEST_PAUSE);
    link->state = ZS_LINK_PAUSING;
    link->has_missed = true;
}

static void attempt(zs_link_t *link)
{
    const zs_ucx_t *ucx = link->net->ucx;
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                  UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                  UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                    .address = link->address,
                                    .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                    .err_handler = {on_error, link}};
    zs_tl_error_t error = {"it has published no network address"};
    ucs_status_t status = UCS_ERR_NO_ELEM;
    int routes = zs_count_routes();
    ucp_ep_h endpoint;

    link->last_attempt = now();
    link->routes = -1;
    if (link->address) {
        status = ucx->ucp_ep_create(link->net->worker, &params, &endpoint);
        zs_ucx_check(ucx, "ucp_ep_create", status, &error);
    }
    if (status == UCS_OK) {
        link->endpoint = endpoint;
        link->error = UCS_OK;
        link->state = ZS_LINK_CONNECTING;
        link->flush = ucx->ucp_ep_flush_nbx(endpoint, &(ucp_request_param_t){0});
    } else if (status == UCS_ERR_UNREACHABLE &&
               (link->state == ZS_LINK_PAUSING || routes < link->net->routes ||
                zs_count_routes() < routes)) {
        /* With all its routes, the host lacks a transport instead, and waiting would not help. */
        link->routes = routes;
        miss(link, error.text);
    } else {
        /* If it was only for a notice, a later call gets an attempt of its own. */
        if (link->is_needed) {
            zs_link_fail(link, error.text);
        }
        give_up(link);
    }
}

/* UCX leaks a socket whenever it finds no route. So until the routes change, attempts are rare. */
static bool is_worth_trying(const zs_link_t *link)
{
    double waited = now() - link->first_attempt;

    return link->routes < 0 || zs_count_routes() != link->routes || waited > ZS_OUTAGE_SECONDS ||
           waited > 4 * (link->last_attempt - link->first_attempt + LONGEST_PAUSE);
}

/* Returns whether it is still on its way to a connection. */
static bool advance(zs_link_t *link)
{
    const zs_ucx_t *ucx = link->net->ucx;

    if (link->state == ZS_LINK_PAUSING && now() >= link->next_attempt) {
        link->next_attempt = now() + SHORTEST_PAUSE;
        if (is_worth_trying(link)) {
            attempt(link);
        }
    }
    if (link->state != ZS_LINK_CONNECTING) {
        return link->state == ZS_LINK_PAUSING;
    }
    ucs_status_t status = UCS_PTR_IS_PTR(link->flush) ? ucx->ucp_request_check_status(link->flush)
                                                      : UCS_PTR_STATUS(link->flush);
    if (status == UCS_OK) {
        if (link->flush) {
            ucx->ucp_request_free(link->flush);
        }
        link->flush = NULL;
        link->state = ZS_LINK_CONNECTED;
        link->has_missed = false;
        if (link->error != UCS_OK) {
            zs_link_fail(link, ucx->ucs_status_string(link->error));
        }
        zs_link_release_sends(link);
    } else if (status != UCS_INPROGRESS || link->error != UCS_OK) {
        miss(link, ucx->ucs_status_string(link->error != UCS_OK ? link->error : status));
    }
    return link->state == ZS_LINK_CONNECTING || link->state == ZS_LINK_PAUSING;
}

void zs_link_start(zs_link_t *link)
{
    link->first_attempt = now();
    attempt(link);
    if (advance(link)) {
        link->next = link->net->connecting;
        link->net->connecting = link;
    }
}

bool zs_net_advance_links(zs_net_t *net)
{
    bool any_settled = false;

    for (zs_link_t **next = &net->connecting; *next;) {
        if (advance(*next)) {
            next = &(*next)->next;
        } else {
            *next = (*next)->next;
            any_settled = true;
        }
    }
    return any_settled;
}

/* By lines like "# lane[0]: 1:tcp/eth0.0 md[1] -> md[1]/tcp/sysdev[255] am am_bw#0". */
bool zs_link_is_tcp(zs_link_t *link)
{
    if (!link->knows_transport) {
        char *text = zs_ucx_describe_endpoint(link->net->ucx, link->endpoint);
        char *rest = text;
        link->is_tcp = !text;
        for (const char *line; (line = strsep(&rest, "\n"));) {
            link->is_tcp |= strstr(line, ":tcp/") && strstr(line, " am");
        }
        link->knows_transport = true;
        free(text);
    }
    return link->is_tcp;
}

zs_link_t *zs_net_link(zs_net_t *net, int process)
{
    return net->links[process];
}

zs_link_t *zs_net_connect(zs_net_t *net, int process, void *address)
{
    pthread_mutex_lock(&net->lock);
    zs_link_t *link = net->links[process];
    if (!link && (link = calloc(1, sizeof *link))) {
        link->net = net;
        link->address = address;
        link->held_end = &link->held;
        net->links[process] = link;
    } else {
        free(address);
    }
    pthread_mutex_unlock(&net->lock);
    return link;
}
