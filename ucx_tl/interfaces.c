/*
 * UCX takes every address of a peer to be reachable, and connects to those that look fastest. So a
 * process must offer only addresses that its peers can reach: not, say, that of Docker's bridge.
 */
#include "ucx_tl/interfaces.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { IPV6_BITS = 128, IPV4_BITS = 32, MAPPED_BITS = IPV6_BITS - IPV4_BITS };

/* The evidence that an interface leads to a peer, from the weakest. */
typedef enum { SHARED_ADDRESS, BRIDGE, NO_ROUTE, DEFAULT_ROUTE, OWN_ROUTE } evidence_t;

static zs_subnet_t ipv4_subnet(in_addr_t address, int bits)
{
    zs_subnet_t subnet = {.bits = (uint32_t)(MAPPED_BITS + bits)};

    subnet.address.s6_addr32[2] = htonl(0xffff);
    subnet.address.s6_addr32[3] = address;
    return subnet;
}

static bool contains(const zs_subnet_t *subnet, const struct in6_addr *address)
{
    for (uint32_t bit = 0; bit < subnet->bits; bit++) {
        if ((subnet->address.s6_addr[bit / 8] ^ address->s6_addr[bit / 8]) & 0x80 >> bit % 8) {
            return false;
        }
    }
    return true;
}

/* False for an entry that UCX would not use. */
static bool read_subnet(const struct ifaddrs *entry, zs_subnet_t *subnet)
{
    const unsigned active = IFF_UP | IFF_RUNNING;
    int family = entry->ifa_addr && entry->ifa_netmask ? entry->ifa_addr->sa_family : AF_UNSPEC;

    if (family == AF_INET) {
        in_addr_t mask = ((const struct sockaddr_in *)entry->ifa_netmask)->sin_addr.s_addr;
        *subnet = ipv4_subnet(((const struct sockaddr_in *)entry->ifa_addr)->sin_addr.s_addr,
                              __builtin_popcount(mask));
    } else if (family == AF_INET6) {
        const struct in6_addr *mask = &((const struct sockaddr_in6 *)entry->ifa_netmask)->sin6_addr;
        *subnet = (zs_subnet_t){((const struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr, 0};
        for (int word = 0; word < 4; word++) {
            subnet->bits += (uint32_t)__builtin_popcount(mask->s6_addr32[word]);
        }
    } else {
        return false;
    }
    return (entry->ifa_flags & active) == active && !IN6_IS_ADDR_LINKLOCAL(&subnet->address);
}

static bool parse_subnet(const char *word, zs_subnet_t *subnet)
{
    char address[INET6_ADDRSTRLEN];
    size_t length = strcspn(word, "/");
    struct in_addr ipv4;

    if (word[length] != '/' || length >= sizeof address) {
        return false;
    }
    unsigned long bits = strtoul(word + length + 1, NULL, 10);
    (void)snprintf(address, sizeof address, "%.*s", (int)length, word);
    if (bits <= IPV4_BITS && inet_pton(AF_INET, address, &ipv4) == 1) {
        *subnet = ipv4_subnet(ipv4.s_addr, (int)bits);
        return true;
    }
    subnet->bits = (uint32_t)bits;
    return bits <= IPV6_BITS && inet_pton(AF_INET6, address, &subnet->address) == 1;
}

/* "eth0:1" is a further address of eth0. */
static bool is_of_device(const char *label, const char *device)
{
    size_t length = strcspn(device, ":");

    return strcspn(label, ":") == length && strncmp(label, device, length) == 0;
}

static bool has_address_in(const struct ifaddrs *all, const char *device, const zs_subnet_t *wanted)
{
    zs_subnet_t own;

    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        if (is_of_device(entry->ifa_name, device) && read_subnet(entry, &own) &&
            contains(wanted, &own.address)) {
            return true;
        }
    }
    return false;
}

/* Open MPI excludes by the start of a name, and includes by the whole. It reports bad words. */
static bool is_listed(const char *words, bool by_start, const struct ifaddrs *all,
                      const char *device)
{
    char word[2 * INET6_ADDRSTRLEN];
    zs_subnet_t subnet;

    while (words && *(words += strspn(words, ", "))) {
        size_t length = strcspn(words, ", ");
        (void)snprintf(word, sizeof word, "%.*s", (int)length, words);
        words += length;
        if (parse_subnet(word, &subnet) ? has_address_in(all, device, &subnet)
            : by_start                  ? strncmp(device, word, strlen(word)) == 0
                                        : is_of_device(word, device)) {
            return true;
        }
    }
    return false;
}

bool zs_interfaces_have(const zs_interfaces_t *list, const char *name)
{
    for (uint32_t i = 0; i < list->count; i++) {
        if (strcmp(list->entries[i].name, name) == 0) {
            return true;
        }
    }
    return false;
}

/* Like UCX it takes a device's first address, and those of IPv4 come first. */
static bool gather(const struct ifaddrs *all, const char *words, bool excludes,
                   zs_interfaces_t *list)
{
    zs_interface_t found = {0};
    bool any = false;

    list->count = 0;
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        if (list->count == ZS_MOST_INTERFACES || strchr(entry->ifa_name, ':') ||
            !read_subnet(entry, &found.subnet) || zs_interfaces_have(list, entry->ifa_name) ||
            is_listed(words, excludes, all, entry->ifa_name) == excludes) {
            continue;
        }
        any = true;
        if (!(entry->ifa_flags & IFF_LOOPBACK)) {
            (void)snprintf(found.name, sizeof found.name, "%s", entry->ifa_name);
            list->entries[list->count++] = found;
        }
    }
    return any;
}

bool zs_interfaces_list(const char *include, const char *exclude, zs_interfaces_t *list,
                        bool *is_named)
{
    struct ifaddrs *all;

    if (getifaddrs(&all) != 0) {
        return false;
    }
    *is_named = gather(all, include, false, list);
    if (!*is_named) {
        gather(all, exclude, true, list);
    }
    freeifaddrs(all);
    return true;
}

bool zs_interface_is_bridge(const char *name)
{
    char path[64];

    (void)snprintf(path, sizeof path, "/sys/class/net/%s/bridge", name);
    return access(path, F_OK) == 0;
}

static FILE *open_routes(void)
{
    return fopen("/proc/net/route", "re");
}

static bool next_route(FILE *table, zs_interface_t *route)
{
    char line[256];
    char destination[9];
    char mask[9];

    while (table && fgets(line, sizeof line, table)) {
        if (sscanf(line, "%15s %8[0-9A-F] %*x %*x %*d %*d %*d %8[0-9A-F]", route->name, destination,
                   mask) == 3) {
            route->subnet = ipv4_subnet((in_addr_t)strtoul(destination, NULL, 16),
                                        __builtin_popcountl(strtoul(mask, NULL, 16)));
            return true;
        }
    }
    return false;
}

static void close_routes(FILE *table)
{
    if (table) {
        (void)fclose(table);
    }
}

int zs_count_routes(void)
{
    FILE *table = open_routes();
    zs_interface_t route;
    int count = 0;

    while (next_route(table, &route)) {
        count++;
    }
    close_routes(table);
    return count;
}

static bool has_address(const zs_interfaces_t *list, const zs_interface_t *interface)
{
    for (uint32_t i = 0; i < list->count; i++) {
        if (IN6_ARE_ADDR_EQUAL(&list->entries[i].subnet.address, &interface->subnet.address)) {
            return true;
        }
    }
    return false;
}

/* An address that this host has too leads nowhere. */
static bool leads_to(const zs_subnet_t *subnet, const zs_interfaces_t *own,
                     const zs_interfaces_t *peer)
{
    for (uint32_t i = 0; i < peer->count; i++) {
        if (contains(subnet, &peer->entries[i].subnet.address) &&
            !has_address(own, &peer->entries[i])) {
            return true;
        }
    }
    return false;
}

bool zs_interfaces_are_remote(const zs_interfaces_t *own, const zs_interfaces_t *peer)
{
    const zs_subnet_t everywhere = {0};

    return leads_to(&everywhere, own, peer);
}

/* `peer` is NULL if none is known. */
static evidence_t weigh(const zs_interface_t *interface, const zs_interfaces_t *own,
                        const zs_interfaces_t *peer)
{
    if (peer && has_address(peer, interface)) {
        return SHARED_ADDRESS;
    }
    if (peer && leads_to(&interface->subnet, own, peer)) {
        return OWN_ROUTE;
    }
    evidence_t evidence = zs_interface_is_bridge(interface->name) ? BRIDGE : NO_ROUTE;
    FILE *table = open_routes();
    zs_interface_t route;

    while (evidence != OWN_ROUTE && next_route(table, &route)) {
        if (strcmp(route.name, interface->name) != 0) {
            continue;
        }
        if (route.subnet.bits == MAPPED_BITS) {
            evidence = DEFAULT_ROUTE;
        } else if (peer && leads_to(&route.subnet, own, peer)) {
            evidence = OWN_ROUTE;
        }
    }
    close_routes(table);
    return evidence;
}

void zs_interfaces_narrow(zs_interfaces_t *list, const zs_interfaces_t *peers, int peer_count)
{
    const zs_interfaces_t own = *list;
    evidence_t best = SHARED_ADDRESS;

    list->count = 0;
    for (const zs_interface_t *entry = own.entries; entry < own.entries + own.count; entry++) {
        evidence_t least = OWN_ROUTE;
        bool knows_peer = false;
        for (const zs_interfaces_t *peer = peers; peer < peers + peer_count; peer++) {
            if (zs_interfaces_are_remote(&own, peer)) {
                evidence_t evidence = weigh(entry, &own, peer);
                least = evidence < least ? evidence : least;
                knows_peer = true;
            }
        }
        least = knows_peer ? least : weigh(entry, &own, NULL);
        if (least > best) {
            best = least;
            list->count = 0;
        }
        if (least == best) {
            list->entries[list->count++] = *entry;
        }
    }
}
