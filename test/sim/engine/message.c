/* The text of what the engine tells the user. */
#include "engine/log/message.h"
#include "test/sim/world/world.h"

START_TEST(text_that_just_fits_is_whole_and_any_more_is_cut)
{
    zs_text_t text = {0};
    size_t most = sizeof text.bytes - 1;

    zs_text_add(&text, "%s", "a");
    zs_text_add(&text, "%*d", (int)most - 1, 7);
    ck_assert_str_eq(text.bytes + most - 2, " 7");
    for (int i = 0; i < 2; i++) {
        zs_text_add(&text, "more");
        ck_assert_uint_eq(text.length, most);
        ck_assert_str_eq(text.bytes + most - 5, " ...\n");
    }
    ck_assert_int_eq(text.bytes[0], 'a');
}
END_TEST

START_TEST(a_quoted_string_cannot_pass_for_a_line_of_ours)
{
    zs_text_t text = {0};

    zs_text_quote(&text, "a\"b\\\nzshard: %s\x1b\x7f\xc3\xa9");
    ck_assert_str_eq(text.bytes, "\"a\\\"b\\\\\\x0azshard: %s\\x1b\\x7f\xc3\xa9\"");
}
END_TEST

static void say(zs_sim_actor_t *self)
{
    zs_sim_comm_t *comm = zs_sim_comm_open(5, (const int[]){1, 0}, self->ranks);

    if (self->rank == 0) {
        zs_say(comm->team, "%d things.", 3);
        ZS_SIM_REQUIRE(zs_sim_said("") == 1, "not one message");
    }
    zs_sim_comm_close(comm);
}

START_TEST(a_message_names_its_rank_and_communicator)
{
    zs_sim_run(
        &(zs_sim_config_t){.ranks = 2, .may_say = "zshard: rank 1 of \"comm 5\": 3 things.\n"},
        say);
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("message");
    TCase *tests = tcase_create("message");

    tcase_add_test(tests, text_that_just_fits_is_whole_and_any_more_is_cut);
    tcase_add_test(tests, a_quoted_string_cannot_pass_for_a_line_of_ours);
    tcase_add_test(tests, a_message_names_its_rank_and_communicator);
    suite_add_tcase(suite, tests);
    return suite;
}
