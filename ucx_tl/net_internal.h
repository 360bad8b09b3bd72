/* ucx_tl/ is UCX's side. This is what the files of its network half share. */
#ifndef ZS_UCX_TL_NET_INTERNAL_H
#define ZS_UCX_TL_NET_INTERNAL_H

#include <stdatomic.h>

#include "ucx_tl/internal.h"
#include "ucx_tl/net.h"

struct zs_link {
    zs_net_t *net;
    ucp_ep_h endpoint;
    atomic_bool has_failed;
    zs_tl_error_t failure; /* written once, before the flag */
};

typedef struct zs_parcel {
    struct zs_parcel *next;
    zs_transfer_t transfer;
    char data[];
} zs_parcel_t;

struct zs_net {
    const zs_ucx_t *ucx;
    pthread_mutex_t lock; /* over every call into UCX, and `parcels` */
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_bytes;
    zs_parcel_t *parcels; /* posted, and not yet done */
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
void zs_net_drop_parcels(zs_net_t *net, bool only_done);

#endif
