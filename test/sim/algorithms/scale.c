/*
 * Up to 1,024 ranks: results, and costs beside their lower bounds. It prints the table of
 * docs/scaling.md, which says what each bound is.
 */
#include <stdio.h>

#include "engine/match/summary.h"
#include "test/sim/world/trial.h"

enum {
    LOCAL_SIZE = 8,
    SMALL = 12 << 10,
    LARGE = 288 << 10,
    MEMORY_PROMISE = (32 << 20) + (128 << 10)
};

static const int host_counts[] = {2, 8, 24, 128};

/* Each is the most of any rank, or of any host. */
typedef struct {
    size_t steps, link_bytes, host_bytes, endpoints, memory;
} cost_t;

static size_t log2_up(size_t number)
{
    size_t levels = 0;

    while ((size_t)1 << levels < number) {
        levels++;
    }
    return levels;
}

static cost_t measure(int ranks)
{
    cost_t cost = {0};

    for (int rank = 0; rank < ranks; rank++) {
        zs_sim_traffic_t traffic = zs_sim_traffic(rank);
        cost.steps = zs_max(cost.steps, traffic.steps);
        cost.endpoints = zs_max(cost.endpoints, traffic.endpoints);
        cost.memory = zs_max(cost.memory, zs_sim_tl_base_bytes(zs_sim_process(rank)->tl) +
                                              zs_sim_tl_mapped(zs_sim_process(rank)->tl) +
                                              traffic.peak_unreceived);
    }
    for (int to = 0; to < zs_sim_machines(); to++) {
        size_t received = 0;
        ZS_SIM_REQUIRE(zs_sim_link_bytes(to, to) == 0, "host %d sent messages to itself", to);
        for (int from = 0; from < zs_sim_machines(); from++) {
            cost.link_bytes = zs_max(cost.link_bytes, zs_sim_link_bytes(from, to));
            received += zs_sim_link_bytes(from, to);
        }
        cost.host_bytes = zs_max(cost.host_bytes, received);
    }
    return cost;
}

/* That the busiest host must receive. */
static size_t least_bytes(zs_collective_t collective, size_t tensor, size_t hosts)
{
    size_t others = tensor * (hosts - 1) / hosts;

    return collective == ZS_BCAST ? tensor : others * (collective == ZS_ALLREDUCE ? 2 : 1);
}

static void judge(const zs_sim_spec_t *spec, size_t tensor, bool is_large, int ranks)
{
    size_t hosts = (size_t)zs_sim_machines();
    size_t levels = log2_up(hosts);
    size_t least = least_bytes(spec->collective, tensor, hosts);
    cost_t cost = measure(ranks);

    printf("| %zu x %d | %s | %zu | %zu / %zu | %zu | %zu / %zu | %.2f | %zu / 1 | %.1f |\n", hosts,
           LOCAL_SIZE, zs_collectives[spec->collective].name, tensor >> 10, cost.steps, levels,
           cost.link_bytes, cost.host_bytes, least, (double)cost.host_bytes / (double)least,
           cost.endpoints, (double)cost.memory / (1 << 20));
    fflush(stdout);
    ZS_SIM_REQUIRE(cost.steps >= levels && cost.host_bytes >= least, "a cost is below its bound");
    if (is_large) {
        ZS_SIM_REQUIRE(cost.host_bytes <= least + least / 20, "too many bytes");
        ZS_SIM_REQUIRE(cost.steps <= levels + 2 * (spec->collective == ZS_BCAST ? levels : hosts),
                       "too many steps");
    } else {
        size_t tensors = spec->collective == ZS_ALLGATHER ? 2 : levels;
        ZS_SIM_REQUIRE(cost.steps <= levels + 1, "too many steps");
        ZS_SIM_REQUIRE(cost.host_bytes <= tensors * tensor + levels * sizeof(zs_summary_t),
                       "too many bytes");
    }
    /* Two in the ring, and four in the trees of the one root. */
    ZS_SIM_REQUIRE(cost.endpoints <=
                       levels + 2 + (is_large && spec->collective == ZS_BCAST ? 4 : 0),
                   "too many endpoints");
    ZS_SIM_REQUIRE(cost.memory <= MEMORY_PROMISE, "too much memory");
}

/* Small calls come first, since endpoints and memory stay once they are made. */
static void call_and_count(zs_sim_actor_t *self)
{
    size_t ranks = (size_t)self->ranks;

    for (int i = 0; i < 2 * ZS_BARRIER; i++) {
        bool is_large = i >= ZS_BARRIER;
        zs_sim_spec_t spec = {.collective = i % ZS_BARRIER,
                              .element = 4,
                              .root = self->ranks / 2 + 1,
                              .in_place = true,
                              .seed = i};
        size_t tensor = is_large ? LARGE : SMALL;

        spec.count = tensor / 4 / (zs_sim_has_shards(&spec) ? ranks : 1);
        zs_sim_call(self->world, &spec);
        zs_sim_meet();
        if (self->rank == 0) {
            judge(&spec, tensor, is_large, self->ranks);
            zs_sim_traffic_reset();
        }
        zs_sim_meet();
    }
}

START_TEST(results_are_right_and_costs_stay_near_their_bounds)
{
    if (_i == 0) {
        printf("| Hosts x ranks | Call | KiB | Steps / least | Bytes on a link | Bytes into a host "
               "/ least | Ratio | Endpoints / least | MiB a rank |\n"
               "|---|---|--:|--:|--:|--:|--:|--:|--:|\n");
    }
    zs_sim_run(&(zs_sim_config_t){.ranks = host_counts[_i] * LOCAL_SIZE,
                                  .placement.ranks_each = LOCAL_SIZE,
                                  .is_calm = true,
                                  .is_prompt = true,
                                  .is_eager = true},
               call_and_count);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("scale");
    TCase *tests = tcase_create("scale");

    tcase_add_loop_test(tests, results_are_right_and_costs_stay_near_their_bounds, 0,
                        sizeof host_counts / sizeof *host_counts);
    suite_add_tcase(suite, tests);
    return suite;
}
