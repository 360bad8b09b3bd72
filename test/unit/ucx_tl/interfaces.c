/* The choice among a host's interfaces, with a made-up routing table. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "test/support/unit.h"
#include "ucx_tl/interfaces.h"

/* The default route is by "wan", and 10.2.0.0/16 by "fabric". */
static char routes[] = "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\n"
                       "wan\t00000000\t010200C0\t0003\t0\t0\t0\t00000000\t0\t0\t0\n"
                       "fabric\t0000020A\t0101020A\t0003\t0\t0\t0\t0000FFFF\t0\t0\t0\n";

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
FILE *__wrap_fopen(const char *path, const char *mode)
{
    ck_assert_str_eq(path, "/proc/net/route");
    return fmemopen(routes, strlen(routes), mode);
}

int __wrap_access(const char *path, int mode)
{
    (void)mode;
    return strcmp(path, "/sys/class/net/docker/bridge") == 0 ? 0 : -1;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Every subnet has 24 bits. */
static const struct {
    const char *own, *peers[2], *kept;
} choices[] = {
    /* An address that every host has. */
    {"veth=172.17.0.1 lan=10.0.0.1", {"veth=172.17.0.1 lan=10.0.0.2"}, "lan"},
    {"veth=172.17.0.1 lan=10.0.0.1", {"veth=172.17.0.1 lan=10.0.9.2"}, "lan"},
    /* The default route covers the peer's bridge, but proves nothing. */
    {"wan=192.0.2.9 lan=10.0.0.1", {"docker=172.18.0.1 lan=10.0.0.2"}, "lan"},
    {"wan=192.0.2.9 docker=172.17.0.1", {"wan=198.51.100.9 docker=172.18.0.1"}, "wan"},
    {"lan=10.0.0.1 fabric=10.2.1.5", {"lan=10.0.0.2 fabric=10.2.2.5"}, "lan fabric"},
    /* One peer lacks a network. */
    {"lan=10.0.0.1 fast=10.1.0.1", {"lan=10.0.0.2 fast=10.1.0.2", "lan=10.0.0.3"}, "lan"},
    /* The first peer is on this host. */
    {"lan=10.0.0.1 wan=192.0.2.9", {"lan=10.0.0.1 wan=192.0.2.9", "lan=10.0.0.2"}, "lan"},
    /* No peer is known. */
    {"docker=172.17.0.1 wan=192.0.2.9 lan=10.0.0.1", {NULL}, "wan"},
    {"docker=172.17.0.1 lan=10.0.0.1 fast=10.1.0.1", {NULL}, "lan fast"},
    {"docker=172.17.0.1", {NULL}, "docker"}};

static zs_interfaces_t parse(const char *text)
{
    zs_interfaces_t list = {0};
    zs_interface_t *entry = list.entries;
    char address[32] = "::ffff:";
    int length;

    for (; sscanf(text, " %15[^=]=%15s%n", entry->name, address + strlen("::ffff:"), &length) == 2;
         text += length) {
        ck_assert(inet_pton(AF_INET6, address, &entry->subnet.address) == 1);
        entry->subnet.bits = 96 + 24;
        entry = &list.entries[++list.count];
    }
    return list;
}

START_TEST(only_interfaces_that_lead_to_the_peers_are_kept)
{
    zs_interfaces_t own = parse(choices[_i].own);
    zs_interfaces_t peers[2];
    char kept[64] = "";
    int count = 0;

    for (; count < 2 && choices[_i].peers[count]; count++) {
        peers[count] = parse(choices[_i].peers[count]);
    }
    zs_interfaces_narrow(&own, peers, count);
    for (uint32_t i = 0; i < own.count; i++) {
        snprintf(kept + strlen(kept), sizeof kept - strlen(kept), "%s%s", i ? " " : "",
                 own.entries[i].name);
    }
    ck_assert_str_eq(kept, choices[_i].kept);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("interfaces");
    TCase *tests = tcase_create("interfaces");

    tcase_add_loop_test(tests, only_interfaces_that_lead_to_the_peers_are_kept, 0,
                        sizeof choices / sizeof *choices);
    suite_add_tcase(suite, tests);
    return suite;
}
