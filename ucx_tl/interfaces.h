/* ucx_tl/ is UCX's side. This picks the IP interfaces that its TCP may use. */
#ifndef ZS_UCX_TL_INTERFACES_H
#define ZS_UCX_TL_INTERFACES_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { ZS_MOST_INTERFACES = 48 };

typedef struct {
    struct in6_addr address; /* IPv4 is mapped into IPv6 */
    uint32_t bits;
} zs_subnet_t;

typedef struct {
    char name[IF_NAMESIZE];
    zs_subnet_t subnet; /* with the address on which UCX would listen */
} zs_interface_t;

/* Loopback is never among them. */
typedef struct {
    uint32_t count;
    zs_interface_t entries[ZS_MOST_INTERFACES];
} zs_interfaces_t;

static inline size_t zs_interfaces_bytes(const zs_interfaces_t *list)
{
    return offsetof(zs_interfaces_t, entries) + list->count * sizeof *list->entries;
}

/*
 * Those that are up. The two lists may be NULL, and have names and subnets, as for Open MPI's TCP.
 * `is_named` says whether `include` matched, and so has settled the choice.
 */
bool zs_interfaces_list(const char *include, const char *exclude, zs_interfaces_t *list,
                        bool *is_named);
/* Keeps those that are likeliest to join this host to all of the peers, and never none. */
void zs_interfaces_narrow(zs_interfaces_t *list, const zs_interfaces_t *peers, int peer_count);
/* Whether the peer has an address that this host lacks. */
bool zs_interfaces_are_remote(const zs_interfaces_t *own, const zs_interfaces_t *peer);
bool zs_interfaces_have(const zs_interfaces_t *list, const char *name);
bool zs_interface_is_bridge(const char *name);
/* Of this host, for IPv4. */
int zs_count_routes(void);

#endif
