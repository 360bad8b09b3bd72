/* What wire-up costs, and how it cuts a large machine into groups. */
#include "engine/state/team.h"
#include "test/sim/world/program.h"

enum { LARGE_MACHINE = 256, DEFAULT_GROUP = 64 };

static const zs_sim_spec_t barrier = {.collective = ZS_BARRIER};

static void require_exchanges(const zs_sim_actor_t *self, int count)
{
    ZS_SIM_REQUIRE(self->process->exchanges == count, "%d exchanges, and not %d",
                   (int)self->process->exchanges, count);
}

static void call_each_collective(zs_sim_comm_t *comm, size_t count)
{
    for (int i = 0; i < ZS_COLLECTIVE_COUNT; i++) {
        zs_sim_call(comm, &(zs_sim_spec_t){.collective = i, .form = i % 3, .count = count});
    }
}

static void small_groups(int rank, zs_settings_t *settings)
{
    (void)rank;
    settings->group_size = 4;
}

static void open_communicators(zs_sim_actor_t *self)
{
    zs_sim_call(self->world, &barrier);
    require_exchanges(self, 1);
    /* Nothing is mapped or made from here on. */
    self->process->faults->connect = self->process->faults->attach = true;
    self->process->faults->create = true;
    for (int id = 1; id <= 20; id++) {
        zs_sim_comm_t *comm = zs_sim_comm_open(id, NULL, self->ranks);
        zs_sim_call(comm, &barrier);
        require_exchanges(self, 1 + id);
        zs_sim_comm_close(comm);
    }
}

START_TEST(a_communicator_takes_one_exchange_and_reuses_its_processs_mappings)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 12,
                                  .seed = _i,
                                  .maps_at_start = _i & 1,
                                  .placement.ranks_each = _i & 2 ? 6 : 0,
                                  .tune = _i & 4 ? small_groups : NULL},
               open_communicators);
}
END_TEST

static void call_without_mapping(zs_sim_actor_t *self)
{
    self->process->faults->connect = self->process->faults->attach = true;
    self->process->faults->create = true;
    zs_sim_call(self->world, &(zs_sim_spec_t){.collective = ZS_ALLREDUCE, .count = 100000});
    ZS_SIM_REQUIRE(!self->world->team->terms.hosts && self->world->team->has_staging,
                   "the first call lacked something");
}

START_TEST(a_job_that_mapped_at_its_start_maps_nothing_in_its_first_call)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 5, .maps_at_start = true}, call_without_mapping);
}
END_TEST

/* Only rank 1's base fills, and rank 2 can map nothing more. */
static void outgrow_the_base(zs_sim_actor_t *self)
{
    zs_sim_comm_t *comm = zs_sim_comm_open(1, NULL, self->ranks);
    zs_arena_t *controls = &self->process->engine->controls;
    zs_tl_error_t error;

    zs_sim_call(self->world, &barrier);
    zs_block_t *filler = self->rank == 1 ? zs_arena_take(controls, 850 << 10, 0, &error) : NULL;
    self->process->faults->attach = self->rank == 2 && zs_sim_seed() == 1;
    zs_sim_call(comm, &barrier);
    require_exchanges(self, zs_sim_seed() == 1 ? 4 : 3);
    self->process->faults->attach = false;
    call_each_collective(comm, 5000);
    zs_sim_comm_close(comm);
    if (filler) {
        zs_block_give_back(filler);
    }
}

START_TEST(blocks_outside_a_base_are_mapped_before_any_rank_goes_on)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 4, .seed = _i, .may_say = "rank 2 cannot map"},
               outgrow_the_base);
}
END_TEST

typedef struct {
    const char *numa_nodes, *caches; /* a digit a rank, or '-' */
    const char *groups;              /* a letter a rank */
} layout_t;

static const layout_t layouts[] = {
    {"----", "----", "aaaa"},
    {"0011", "0123", "aaaa"},
    {"----------", "----------", "aaaabbbccc"},
    {"01010101", "01230123", "abababab"},
    {"000000111", "010101234", "abababccc"},
    {"0000001", "0000001", "aaabbbc"},
    {"0-0-1-", "0---1-", "ababcb"},
};

static const layout_t *layout;

static zs_locality_t locality_in_layout(int rank)
{
    char node = layout->numa_nodes[rank];
    char cache = layout->caches[rank];

    return (zs_locality_t){node == '-' ? -1 : node - '0', cache == '-' ? -1 : cache - '0'};
}

static void check_group(zs_sim_actor_t *self)
{
    const zs_team_t *team = self->world->team;
    int members = 0;

    call_each_collective(self->world, 40);
    call_each_collective(self->world, 60000);
    for (int rank = 0; rank < self->ranks; rank++) {
        if (layout->groups[rank] == layout->groups[self->rank]) {
            ZS_SIM_REQUIRE(members < team->local_size && zs_team_rank_at(team, members++) == rank,
                           "rank %d is not in the group", rank);
        }
    }
    ZS_SIM_REQUIRE(team->local_size == members, "the group has %d ranks", team->local_size);
    ZS_SIM_REQUIRE(zs_sim_tl_peers(self->process->tl) == members - 1, "it mapped other groups");
    ZS_SIM_REQUIRE(self->process->media == (members < self->ranks ? ZS_NET_SHARED_MEMORY : 0),
                   "the network's media are %u", self->process->media);
    ZS_SIM_REQUIRE(self->process->warnings_of_unmapped == 0, "groups got a warning");
}

START_TEST(groups_go_by_numa_node_then_by_cache_and_then_by_rank)
{
    layout = &layouts[_i];
    zs_sim_run(&(zs_sim_config_t){.ranks = (int)strlen(layout->groups),
                                  .seed = _i,
                                  .maps_at_start = _i % 2,
                                  .tune = small_groups,
                                  .locality = locality_in_layout},
               check_group);
}
END_TEST

static void stay_in_group(zs_sim_actor_t *self)
{
    zs_sim_call(self->world, &(zs_sim_spec_t){.collective = ZS_ALLREDUCE, .count = 8});
    require_exchanges(self, 1);
    ZS_SIM_REQUIRE(self->world->team->local_size == DEFAULT_GROUP &&
                       zs_sim_tl_peers(self->process->tl) == DEFAULT_GROUP - 1,
                   "it reads %d headers", self->world->team->local_size);
}

START_TEST(no_rank_of_a_large_machine_maps_or_reads_all)
{
    zs_sim_run(
        &(zs_sim_config_t){.ranks = _i ? LARGE_MACHINE : DEFAULT_GROUP, .maps_at_start = true},
        stay_in_group);
}
END_TEST

static void use_a_few_ranks(zs_sim_actor_t *self)
{
    zs_sim_comm_t *comm = zs_sim_comm_open(1, (const int[]){9, 0, 5, 3}, 4);

    if (comm) {
        call_each_collective(comm, 5000);
        ZS_SIM_REQUIRE(!comm->team->terms.hosts, "a small team was cut into groups");
    }
    zs_sim_comm_close(comm);
    zs_sim_call(self->world, &barrier);
}

START_TEST(a_small_team_of_a_large_machine_is_one_host)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 10, .maps_at_start = true, .tune = small_groups},
               use_a_few_ranks);
}
END_TEST

static void differing_groups(int rank, zs_settings_t *settings)
{
    settings->group_size = 1 + zs_sim_mix(zs_sim_seed(), (uint64_t)rank) % 8;
}

static void make_calls(zs_sim_actor_t *self)
{
    call_each_collective(self->world, 40);
    call_each_collective(self->world, 30000);
}

START_TEST(ranks_that_differ_on_the_size_of_groups_get_right_results)
{
    zs_sim_run(&(zs_sim_config_t){.ranks = 7, .seed = _i, .tune = differing_groups}, make_calls);
}
END_TEST

static void need_wires(zs_sim_actor_t *self)
{
    make_calls(self);
    ZS_SIM_REQUIRE(self->process->media == (ZS_NET_SHARED_MEMORY | ZS_NET_WIRES),
                   "the network's media are %u", self->process->media);
}

START_TEST(groups_in_other_containers_or_machines_get_wires_too)
{
    static const zs_sim_placement_t placements[] = {{.containers = "aaabbb"}, {.ranks_each = 6}};

    zs_sim_run(
        &(zs_sim_config_t){.ranks = 6 << _i, .placement = placements[_i], .tune = small_groups},
        need_wires);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("wireup");
    TCase *cost = tcase_create("cost");
    TCase *groups = tcase_create("groups");

    tcase_add_loop_test(cost, a_communicator_takes_one_exchange_and_reuses_its_processs_mappings, 0,
                        8);
    tcase_add_test(cost, a_job_that_mapped_at_its_start_maps_nothing_in_its_first_call);
    tcase_add_loop_test(cost, blocks_outside_a_base_are_mapped_before_any_rank_goes_on, 0, 2);
    tcase_add_loop_test(groups, groups_go_by_numa_node_then_by_cache_and_then_by_rank, 0,
                        sizeof layouts / sizeof *layouts);
    tcase_add_loop_test(groups, no_rank_of_a_large_machine_maps_or_reads_all, 0, 2);
    tcase_add_test(groups, a_small_team_of_a_large_machine_is_one_host);
    tcase_add_loop_test(groups, ranks_that_differ_on_the_size_of_groups_get_right_results, 0, 8);
    tcase_add_loop_test(groups, groups_in_other_containers_or_machines_get_wires_too, 0, 2);
    suite_add_tcase(suite, cost);
    suite_add_tcase(suite, groups);
    return suite;
}
