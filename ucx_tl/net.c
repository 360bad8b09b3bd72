/* The network's UCP context and worker. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ucx_tl/net_internal.h"

/* UCX grows its pools at first use, and aborts if it cannot. Now all ranks can still be told. */
static const size_t HEADROOM = (size_t)64 << 20;

/* With only those network devices, or if that is NULL, with all that the user allows. */
static bool create_context(zs_net_t *net, const char *devices, zs_tl_error_t *error)
{
    const zs_ucx_setting_t settings[] = {{"NET_DEVICES", devices},
                                         {"ACC_DEVICES", net->wants_devices ? NULL : ""},
                                         /* It is between ranks that could not map each other. */
                                         {"SHM_DEVICES", ""},
                                         {0}};

    return zs_ucx_create_context(net->ucx, UCP_FEATURE_TAG, settings, &net->context, error);
}

/* To a list with commas that has room for it, unless it is there. */
static void add_word(char *list, const char *word)
{
    size_t length = strlen(word);

    while (*list) {
        size_t other = strcspn(list, ",");
        if (other == length && strncmp(list, word, length) == 0) {
            return;
        }
        list += other;
        if (!*list) {
            *list++ = ',';
            break;
        }
        list++;
    }
    memcpy(list, word, length + 1);
}

/* UCX can only be told which devices to use, and not which to avoid. */
static bool keep_to(zs_net_t *net, const zs_interfaces_t *interfaces, zs_tl_error_t *error)
{
    char *text = zs_ucx_describe(net->ucx, net->context);
    char *devices = text ? calloc(1, strlen(text) + 1) : NULL;
    bool is_ready = devices || zs_tl_fail(error, "out of memory");
    bool drops_any = false;
    char *rest = text;

    for (const char *line; devices && (line = strsep(&rest, "\n"));) {
        char transport[32];
        char device[64];
        if (sscanf(line, "# resource %*d : md %*d dev %*d flags %*s %31[^/]/%63s", transport,
                   device) == 2) {
            bool is_tcp = strcmp(transport, "tcp") == 0;
            /* Other network devices have a port, as in mlx5_0:1. */
            bool is_kept = is_tcp
                               ? strcmp(device, "lo") == 0 || zs_interfaces_have(interfaces, device)
                               : strchr(device, ':') != NULL;
            drops_any |= is_tcp && !is_kept;
            if (is_kept) {
                add_word(devices, device);
            }
        }
    }
    if (drops_any) {
        net->ucx->ucp_cleanup(net->context);
        net->context = NULL;
        is_ready = create_context(net, devices, error);
    }
    free(devices);
    free(text);
    return is_ready;
}

static bool start(zs_net_t *net, const zs_tl_t *tl, zs_tl_error_t *error)
{
    const zs_ucx_t *ucx = net->ucx;
    bool chooses = tl->has_interfaces && !zs_ucx_is_set(ucx, "UCX_NET_DEVICES");
    unsigned defaults = tl->leaves_environment ? 0 : zs_ucx_set_defaults(tl);
    bool started =
        zs_tl_has_address_space(HEADROOM, error) && create_context(net, NULL, error) &&
        (!chooses || keep_to(net, &tl->interfaces, error)) &&
        zs_ucx_create_worker(ucx, net->context, &net->worker, error) &&
        ZS_UCX(ucx, error, ucp_worker_get_address, net->worker, &net->address, &net->address_bytes);

    zs_ucx_unset_defaults(defaults);
    return started;
}

bool zs_net_takes_devices(const zs_net_t *net)
{
    return net->takes_devices;
}

zs_net_t *zs_net_open(zs_tl_t *tl, int processes, bool wants_devices, zs_tl_error_t *error)
{
    zs_net_t *net = calloc(1, sizeof *net + (size_t)processes * sizeof(void *));

    if (!net) {
        zs_tl_fail(error, "out of memory");
        return NULL;
    }
    net->ucx = &tl->ucx;
    net->processes = processes;
    net->wants_devices = wants_devices;
    pthread_mutex_init(&net->lock, NULL);
    net->routes = zs_count_routes();
    if (!start(net, tl, error)) {
        zs_net_close(net);
        return NULL;
    }
    net->takes_devices = wants_devices && zs_ucx_has_cuda(net->ucx, net->context);
    return net;
}

static void enter_device(zs_net_t *net)
{
    net->is_on_device = net->device_users > 0 && net->device.enter(net->device.device);
}

void zs_net_enter(zs_net_t *net)
{
    pthread_mutex_lock(&net->lock);
    enter_device(net);
}

void zs_net_leave(zs_net_t *net)
{
    if (net->is_on_device) {
        net->device.leave(net->device.device);
    }
    pthread_mutex_unlock(&net->lock);
}

void zs_net_begin_on_device(zs_net_t *net, const zs_net_device_t *device)
{
    pthread_mutex_lock(&net->lock);
    net->device = *device;
    net->device_users++;
    pthread_mutex_unlock(&net->lock);
}

void zs_net_end_on_device(zs_net_t *net)
{
    pthread_mutex_lock(&net->lock);
    net->device_users--;
    pthread_mutex_unlock(&net->lock);
}

/* UCX warns of messages that nobody has received, such as a late answer to a stall's question. */
static void drop_unread(zs_net_t *net)
{
    const ucp_request_param_t plain = {0};
    ucp_tag_recv_info_t info;
    ucp_tag_message_h message;

    while ((message = net->ucx->ucp_tag_probe_nb(net->worker, 0, 0, 1, &info))) {
        void *request = net->ucx->ucp_tag_msg_recv_nbx(net->worker, NULL, 0, message, &plain);
        if (UCS_PTR_IS_PTR(request)) {
            net->ucx->ucp_request_free(request);
        }
    }
}

void zs_net_close(zs_net_t *net)
{
    /* UCX has streams to destroy on any device that it has used. */
    net->device_users = net->device.device != NULL;
    zs_net_enter(net);
    if (net->worker) {
        for (int process = 0; process < net->processes; process++) {
            if (net->links[process]) {
                zs_link_disconnect(net->links[process]);
                zs_link_drop_sends(net->links[process]);
            }
        }
        drop_unread(net);
        zs_net_drop_outgoing(net, false);
        if (net->address) {
            net->ucx->ucp_worker_release_address(net->worker, net->address);
        }
        net->ucx->ucp_worker_destroy(net->worker);
    }
    if (net->context) {
        net->ucx->ucp_cleanup(net->context);
    }
    for (int process = 0; process < net->processes; process++) {
        if (net->links[process]) {
            free(net->links[process]->address);
            free(net->links[process]);
        }
    }
    zs_net_leave(net);
    pthread_mutex_destroy(&net->lock);
    free(net);
}

const void *zs_net_address(const zs_net_t *net, size_t *bytes)
{
    *bytes = net->address_bytes;
    return net->address;
}

bool zs_net_progress(zs_net_t *net)
{
    /* If another thread is in UCX, it is making this progress too. */
    if (pthread_mutex_trylock(&net->lock) != 0) {
        return false;
    }
    enter_device(net);
    bool moved = net->ucx->ucp_worker_progress(net->worker) > 0;
    moved |= net->connecting && zs_net_advance_links(net);
    zs_net_drop_outgoing(net, true);
    zs_net_leave(net);
    return moved;
}
