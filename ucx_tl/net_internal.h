/* ucx_tl/ is UCX's side. This is what the files of its network half share. */
#ifndef ZS_UCX_TL_NET_INTERNAL_H
#define ZS_UCX_TL_NET_INTERNAL_H

#include <stdatomic.h>

#include "ucx_tl/internal.h"
#include "ucx_tl/net.h"

#define ZS_WHOLE_TAG (~(ucp_tag_t)0)

/* How long a network may be out: about as long as Linux's TCP goes on resending data. */
enum { ZS_OUTAGE_SECONDS = 900 };

/* A send that waits for its link to connect. */
typedef struct zs_held_send {
    struct zs_held_send *next;
    zs_transfer_t *transfer;
    uint64_t tag;
    const void *data;
    bool on_device;
} zs_held_send_t;

typedef enum {
    ZS_LINK_IDLE,
    ZS_LINK_CONNECTING,
    ZS_LINK_PAUSING,
    ZS_LINK_CONNECTED
} zs_link_state_t;

struct zs_link {
    zs_net_t *net;
    ucp_ep_h endpoint;
    zs_link_state_t state;
    bool knows_transport, is_tcp;
    /* By a call, and not only for notices. It is then never idle again, unless it has failed. */
    atomic_bool is_needed;
    atomic_bool has_failed, has_missed;
    zs_tl_error_t failure; /* written once, before its flag */
    /* These are for connecting. */
    void *address;
    void *flush; /* as UCX returned it; it ends once the endpoint is connected */
    ucs_status_t error;
    double first_attempt, last_attempt, next_attempt;
    int routes; /* that the host had when the last attempt found none to use, or -1 */
    zs_held_send_t *held, **held_end;
    zs_link_t *next;
};

typedef struct zs_outgoing {
    struct zs_outgoing *next;
    zs_transfer_t transfer;
    char data[];
} zs_outgoing_t;

struct zs_net {
    const zs_ucx_t *ucx;
    pthread_mutex_t lock; /* over every call into UCX, and `outgoing` */
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_bytes;
    zs_outgoing_t *outgoing; /* posted, and not yet done */
    zs_link_t *connecting;
    int routes;             /* that the host had at the start */
    size_t zero_copy_limit; /* TCP is sure to send fewer bytes of host memory with no copy */
    unsigned media;
    bool wants_devices, takes_devices;
    zs_net_device_t device;
    int device_users;
    bool is_on_device; /* the holder of the lock has entered it */
    int processes;
    zs_link_t *_Atomic links[];
};

/* These take and let go of the lock. */
void zs_net_enter(zs_net_t *net);
void zs_net_leave(zs_net_t *net);

/* These need the lock. */
void zs_link_fail(zs_link_t *link, const char *reason);
/* For an idle link. */
void zs_link_start(zs_link_t *link);
void zs_link_disconnect(zs_link_t *link);
/* For a connected link. True if that cannot be told. */
bool zs_link_is_tcp(zs_link_t *link);
/* Starts the held sends, or fails them if there is no endpoint. */
void zs_link_release_sends(zs_link_t *link);
/* Forgets them, and leaves their transfers alone, which may be gone. */
void zs_link_drop_sends(zs_link_t *link);
/* Returns whether any link has connected or given up. */
bool zs_net_advance_links(zs_net_t *net);
void zs_net_drop_outgoing(zs_net_t *net, bool only_done);

/* Sets `context` and `zero_copy_limit`. */
bool zs_net_create_context(zs_net_t *net, const zs_tl_t *tl, zs_tl_error_t *error);

/* Whether the user or the site has set this variable of UCX's, in the environment or a file. */
bool zs_ucx_is_set(const zs_ucx_t *ucx, const char *name);
/* Puts into the environment those that are not set. The result is for taking them out again. */
unsigned zs_ucx_set_defaults(const zs_tl_t *tl);
void zs_ucx_unset_defaults(unsigned ours);

#endif
