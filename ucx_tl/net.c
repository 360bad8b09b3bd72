/* The network's UCP context and worker, and its endpoints. */
#include <stdlib.h>

#include "ucx_tl/net_internal.h"

enum { MOST_CLOSING_POLLS = 100000 };

/* UCX grows its pools at first use, and aborts if it cannot. Now all ranks can still be told. */
static const size_t HEADROOM = (size_t)64 << 20;

static bool start(zs_net_t *net, zs_tl_error_t *error)
{
    const zs_ucx_t *ucx = net->ucx;
    const ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                   .features = UCP_FEATURE_TAG};
    ucp_config_t *config;

    if (!zs_tl_has_address_space(HEADROOM, error) ||
        !zs_ucx_check(ucx, "ucp_config_read", ucx->ucp_config_read(NULL, NULL, &config), error)) {
        return false;
    }
    if (!net->wants_devices) {
        ucx->ucp_config_modify(config, "ACC_DEVICES", "");
    }
    /* It is between ranks that could not map each other. */
    ucx->ucp_config_modify(config, "SHM_DEVICES", "");
    ucs_status_t status =
        ucx->ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &features, config, &net->context);
    ucx->ucp_config_release(config);
    return zs_ucx_check(ucx, "ucp_init", status, error) &&
           zs_ucx_create_worker(ucx, net->context, &net->worker, error) &&
           zs_ucx_check(
               ucx, "ucp_worker_get_address",
               ucx->ucp_worker_get_address(net->worker, &net->address, &net->address_bytes), error);
}

/*
 * Our defaults for UCX's TCP. It connects with a blocking call, which over a cut link would hold up
 * the very report of that, and it makes a system call for every 8 KiB. They go by the environment
 * because their names for ucp_config_modify differ between releases.
 */
static bool start_with_defaults(zs_net_t *net, zs_tl_error_t *error)
{
    static const char *const defaults[][2] = {
        {"UCX_TCP_CONN_NB", "y"}, {"UCX_TCP_TX_SEG_SIZE", "256K"}, {"UCX_TCP_RX_SEG_SIZE", "256K"}};
    /* The two sizes must suit each other. */
    bool has_sizes = getenv(defaults[1][0]) || getenv(defaults[2][0]);
    const bool is_ours[] = {!getenv(defaults[0][0]), !has_sizes, !has_sizes};
    enum { COUNT = sizeof is_ours / sizeof *is_ours };

    for (int i = 0; i < COUNT; i++) {
        if (is_ours[i]) {
            setenv(defaults[i][0], defaults[i][1], 0);
        }
    }
    bool started = start(net, error);
    for (int i = 0; i < COUNT; i++) {
        if (is_ours[i]) {
            unsetenv(defaults[i][0]);
        }
    }
    return started;
}

static bool has_cuda(const zs_net_t *net)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};

    return net->ucx->ucp_context_query(net->context, &attributes) == UCS_OK &&
           attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA);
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
    if (!(tl->leaves_environment ? start(net, error) : start_with_defaults(net, error))) {
        zs_net_close(net);
        return NULL;
    }
    net->takes_devices = wants_devices && has_cuda(net);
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

/* By force: a flush would need the peer, which may have ended. It has all that it needs. */
static void close_endpoint(zs_net_t *net, zs_link_t *link)
{
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
    void *request = net->ucx->ucp_ep_close_nbx(link->endpoint, &force);

    if (UCS_PTR_IS_PTR(request)) {
        for (int polls = 0; polls < MOST_CLOSING_POLLS &&
                            net->ucx->ucp_request_check_status(request) == UCS_INPROGRESS;
             polls++) {
            net->ucx->ucp_worker_progress(net->worker);
        }
        net->ucx->ucp_request_free(request);
    }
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
            if (net->links[process] && net->links[process]->endpoint) {
                close_endpoint(net, net->links[process]);
            }
        }
        drop_unread(net);
        zs_net_drop_parcels(net, false);
        if (net->address) {
            net->ucx->ucp_worker_release_address(net->worker, net->address);
        }
        net->ucx->ucp_worker_destroy(net->worker);
    }
    if (net->context) {
        net->ucx->ucp_cleanup(net->context);
    }
    for (int process = 0; process < net->processes; process++) {
        free(net->links[process]);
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
    zs_net_drop_parcels(net, true);
    zs_net_leave(net);
    return moved;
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

/* UCX calls this from its progress. A peer that has simply finished ends up here too, unnoticed. */
static void on_error(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    zs_link_t *link = argument;

    (void)endpoint;
    zs_link_fail(link, link->net->ucx->ucs_status_string(status));
}

static void create_endpoint(zs_link_t *link, const void *address)
{
    const zs_ucx_t *ucx = link->net->ucx;
    const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                  UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                  UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                    .address = address,
                                    .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                    .err_handler = {on_error, link}};
    zs_tl_error_t error = {"it has published no network address"};
    ucp_ep_h endpoint;

    if (address &&
        zs_ucx_check(ucx, "ucp_ep_create",
                     ucx->ucp_ep_create(link->net->worker, &params, &endpoint), &error)) {
        link->endpoint = endpoint;
    } else {
        zs_link_fail(link, error.text);
    }
}

zs_link_t *zs_net_link(zs_net_t *net, int process)
{
    return net->links[process];
}

zs_link_t *zs_net_connect(zs_net_t *net, int process, const void *address)
{
    zs_net_enter(net);
    zs_link_t *link = net->links[process];
    if (!link && (link = calloc(1, sizeof *link))) {
        link->net = net;
        create_endpoint(link, address);
        net->links[process] = link;
    } else if (link && !link->endpoint) {
        create_endpoint(link, address);
    }
    zs_net_leave(net);
    return link;
}
