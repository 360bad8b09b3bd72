/* Places a world's ranks on machines, and keeps the cables between those. */
#include <stdlib.h>

#include "test/sim/world/internal.h"

typedef struct {
    atomic_size_t bytes;
    atomic_bool is_cut;
} cable_t;

static bool spreads;
static zs_sim_placement_t placement;
static int machines;
static cable_t *cables;

static void start_spreading(void)
{
    spreads = true;
}

static void stop_spreading(void)
{
    spreads = false;
}

TCase *zs_sim_across_hosts(Suite *suite)
{
    TCase *tests = tcase_create("across_hosts");

    tcase_add_checked_fixture(tests, start_spreading, stop_spreading);
    suite_add_tcase(suite, tests);
    return tests;
}

int zs_sim_machine_of(int rank)
{
    if (placement.machines) {
        return placement.machines[(size_t)rank % strlen(placement.machines)] - 'a';
    }
    return placement.ranks_each ? rank / placement.ranks_each : 0;
}

char zs_sim_container_of(int rank)
{
    const char *containers = placement.containers ? placement.containers : "a";

    return containers[(size_t)rank % strlen(containers)];
}

int zs_sim_machines(void)
{
    return machines;
}

bool zs_sim_has_hosts(void)
{
    return machines > 1 || placement.containers;
}

static void place(zs_sim_placement_t chosen)
{
    placement = chosen;
    machines = 0;
    for (int rank = 0; rank < zs_sim_config()->ranks; rank++) {
        int machine = zs_sim_machine_of(rank);
        machines = machine < machines ? machines : machine + 1;
    }
}

void zs_sim_machines_begin(void)
{
    static const zs_sim_placement_t drawn[] = {
        {.machines = "aabb"},    {.machines = "aaabbc"}, {.machines = "ab"},
        {.machines = "abb"},     {.ranks_each = 1},      {.ranks_each = 2},
        {.containers = "abba-"}, {.containers = "-"},    {.machines = "aab", .containers = "abaa"}};
    const zs_sim_config_t *config = zs_sim_config();

    place(config->placement);
    for (uint64_t i = 0; spreads && config->ranks > 1 && !zs_sim_has_hosts(); i++) {
        size_t index = zs_sim_mix(zs_sim_seed() ^ 0x91ace, i) % (sizeof drawn / sizeof *drawn);
        if (!drawn[index].containers || !config->placement.shuns_containers) {
            place(drawn[index]);
        }
    }
    cables = zs_sim_allocate((size_t)machines * (size_t)machines * sizeof *cables);
}

void zs_sim_machines_end(void)
{
    free(cables);
}

static cable_t *cable(int from, int to)
{
    return &cables[from * machines + to];
}

static cable_t *cable_between(int sender, int receiver)
{
    return cable(zs_sim_machine_of(sender), zs_sim_machine_of(receiver));
}

void zs_sim_count_bytes(int sender, int receiver, size_t bytes)
{
    atomic_fetch_add_explicit(&cable_between(sender, receiver)->bytes, bytes, memory_order_relaxed);
}

size_t zs_sim_link_bytes(int from_machine, int to_machine)
{
    return cable(from_machine, to_machine)->bytes;
}

void zs_sim_forget_bytes(void)
{
    for (int i = 0; i < machines * machines; i++) {
        cables[i].bytes = 0;
    }
}

void zs_sim_cut(int machine, int other, bool is_cut)
{
    cable(machine, other)->is_cut = is_cut;
    cable(other, machine)->is_cut = is_cut;
}

bool zs_sim_is_cut(int sender, int receiver)
{
    return atomic_load_explicit(&cable_between(sender, receiver)->is_cut, memory_order_relaxed);
}

void zs_sim_die(void)
{
    zs_sim_self()->process->is_dead = true;
}
