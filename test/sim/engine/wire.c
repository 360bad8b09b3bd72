/*
 * Fuzzes what comes over the network. losses.c has the summaries' fields. ZSHARD_SIM_FUZZ
 * multiplies the number of worlds.
 */
#include <stdlib.h>

#include "engine/net/loss.h"
#include "test/sim/world/program.h"

enum { LAYOUTS = 3, WORLDS = 90, NOTICES = 60, MOST_TAIL = 4000 };

static void tune(int rank, zs_settings_t *settings)
{
    (void)rank;
    settings->warn_after = 5;
    /* So that calls take turns, whose messages are a kind of their own. */
    settings->staging_size = zs_sim_seed() % 2 ? 0 : settings->staging_size;
}

static void run(int seed, size_t (*tamper)(char *, size_t), zs_sim_body_fn *body)
{
    static const char *const machines[LAYOUTS] = {"ab", "aab", "abcc"};

    zs_sim_run(&(zs_sim_config_t){.ranks = (int)strlen(machines[seed % LAYOUTS]),
                                  .placement.machines = machines[seed % LAYOUTS],
                                  .seed = (uint64_t)seed,
                                  .tick = 1e-3,
                                  .tune = tune,
                                  .may_say = "zshard: ",
                                  .may_leak = true,
                                  .tamper = tamper},
               body);
}

static long messages_left;

/* Whatever the message is: a summary, a receipt, a turn, or a piece of a tensor. */
static size_t resize(char *message, size_t bytes)
{
    uint64_t random = zs_sim_mix(zs_sim_seed(), 1);
    size_t more = 1 + zs_test_random(&random) % ZS_SIM_TAMPER_ROOM;

    if (messages_left-- != 0) {
        return bytes;
    }
    zs_test_random_bytes(&random, message + bytes, more);
    return bytes > 0 && zs_test_random(&random) % 2 ? zs_test_random(&random) % bytes
                                                    : bytes + more;
}

static void call_until_lost(zs_sim_actor_t *self)
{
    uint64_t random = zs_sim_seed();
    zs_status_t status = ZS_OK;

    for (int i = 0; status == ZS_OK; i++) {
        zs_sim_spec_t spec = {.collective = zs_test_random(&random) % ZS_BARRIER,
                              .form = ZS_NONBLOCKING,
                              .count = i % 2 ? 40 : 20000,
                              .element = 4};
        zs_sim_trial_t *trial = zs_sim_post(self->world, &spec);
        status = zs_sim_trial_wait(trial);
        zs_sim_trial_check_margins(trial);
        ZS_SIM_REQUIRE(i < 100, "the message went unnoticed");
        /* The network may still use a failed call's buffers. */
        if (status == ZS_OK) {
            zs_sim_finish(trial);
        }
    }
    ZS_SIM_REQUIRE(status == ZS_ERR_UNREACHABLE && zs_sim_said("lost rank") == 1,
                   "status %d, or no single message", status);
}

START_TEST(any_message_of_a_wrong_length_is_an_error_on_all_ranks)
{
    messages_left = (long)(zs_sim_mix((uint64_t)_i, 2) % 60);
    run(_i, resize, call_until_lost);
}
END_TEST

/* Mostly a value that the receiver will look further into. */
static uint64_t plausible(uint64_t *random, uint64_t value)
{
    const uint64_t others[] = {0, value + 1, UINT64_MAX, zs_sim_mix(*random, 0)};
    unsigned choice = zs_test_random(random) % 16;

    return choice < 4 ? others[choice] : value;
}

static void send_random_notice(zs_sim_actor_t *self, int receiver)
{
    const zs_team_t *team = self->world->team;
    uint64_t *random = &self->random;
    struct {
        zs_notice_t head;
        int32_t tail[MOST_TAIL / sizeof(int32_t)];
    } notice;

    zs_test_random_bytes(random, &notice, sizeof notice);
    notice.head.kind = zs_test_random(random) % (ZS_NOTICE_TEARDOWN_HEARD + 2);
    notice.head.sender = (int32_t)plausible(random, (uint64_t)self->rank);
    notice.head.relay = (int32_t)plausible(random, zs_test_random(random) % (unsigned)self->ranks);
    notice.head.hops = (uint32_t)plausible(random, 0);
    notice.head.sequence = plausible(random, ++team->engine->floods);
    notice.head.team = plausible(random, team->label);
    notice.head.number = plausible(random, 1);
    notice.head.serial = plausible(random, zs_sim_process(receiver)->engine->questions);
    /* In an answer, the rank that it is about. */
    notice.tail[0] = (int32_t)plausible(random, (uint64_t)self->rank);
    const size_t lengths[] = {zs_test_random(random) % sizeof notice.head,
                              sizeof notice.head,
                              sizeof notice.head + 1,
                              zs_test_random(random) % sizeof notice,
                              sizeof notice,
                              sizeof notice.head + 1 + sizeof(zs_tl_error_t)};
    zs_engine_notify(team->engine, receiver, &notice.head, lengths[zs_test_random(random) % 6]);
}

/* The last rank is late, so that the others hold a roll call. It stays out of MPI, and babbles. */
static void meet_random_notices(zs_sim_actor_t *self)
{
    bool babbles = self->rank == self->ranks - 1;
    bool is_lost = zs_sim_seed() % 4 == 0;

    zs_sim_call(self->world, &(zs_sim_spec_t){.collective = ZS_BARRIER});
    zs_sim_meet();
    for (int i = 0; babbles && i < NOTICES; i++) {
        bool is_asked = false;
        for (int rank = 0; rank < self->rank; rank++) {
            is_asked |= zs_sim_process(rank)->engine->roll_call != NULL;
        }
        zs_sim_pass_time(is_asked ? 0.01 : 0.5);
        send_random_notice(self, (int)(zs_test_random(&self->random) % (unsigned)self->rank));
        for (int turn = 0; turn < 4; turn++) {
            zs_sim_yield();
        }
    }
    if (babbles && is_lost) {
        zs_team_lose(self->world->team, self->rank, "\033[2J\r\b");
    }
    zs_sim_trial_t *trial =
        zs_sim_post(self->world, &(zs_sim_spec_t){.collective = ZS_ALLREDUCE, .count = 100});
    if (!is_lost || zs_sim_trial_wait(trial) == ZS_OK) {
        zs_sim_finish(trial);
    }
    /* Its header for that call may have gone out before it heeded the loss. */
    trial = zs_sim_post(self->world, &(zs_sim_spec_t){.collective = ZS_BARRIER});
    zs_status_t status = zs_sim_trial_wait(trial);
    ZS_SIM_REQUIRE(status == (is_lost ? ZS_ERR_UNREACHABLE : ZS_OK), "status %d", status);
    ZS_SIM_REQUIRE(babbles || zs_sim_said("\033") + zs_sim_said("\r") + zs_sim_said("\b") == 0,
                   "a control character from the wire was printed");
}

START_TEST(random_notices_spoil_no_call_and_no_terminal)
{
    run(_i, NULL, meet_random_notices);
}
END_TEST

Suite *zs_test_suite(void)
{
    const char *factor = getenv("ZSHARD_SIM_FUZZ");
    int worlds = WORLDS * (factor ? (int)strtol(factor, NULL, 10) : 1);
    Suite *suite = suite_create("wire");
    TCase *lengths = tcase_create("lengths");
    TCase *notices = tcase_create("notices");

    tcase_add_loop_test(lengths, any_message_of_a_wrong_length_is_an_error_on_all_ranks, 0, worlds);
    tcase_add_loop_test(notices, random_notices_spoil_no_call_and_no_terminal, 0, worlds);
    suite_add_tcase(suite, lengths);
    suite_add_tcase(suite, notices);
    return suite;
}
