/* Times and bandwidths, as users write them in parameters. */
#include "component/base/quantities.h"

#include "algorithms/patterns/network.h"
#include "test/support/unit.h"

typedef bool reader_t(const char *text, double *value);

static void expect(reader_t *reader, const char *text, double expected)
{
    double value = -1;

    ck_assert_msg(reader(text, &value), "'%s' is refused", text);
    ck_assert_msg(value == expected, "'%s' is %.17g, not %.17g", text, value, expected);
}

static void expect_refused(reader_t *reader, const char *const *texts)
{
    for (double value; *texts; texts++) {
        ck_assert_msg(!reader(*texts, &value), "'%s' is taken for %g", *texts, value);
    }
}

START_TEST(the_parameters_default_to_the_network_that_the_simulator_models)
{
    expect(zs_read_time, ZS_DEFAULT_LATENCY_TEXT, ZS_DEFAULT_NETWORK.latency);
    expect(zs_read_time, ZS_DEFAULT_OVERHEAD_TEXT, ZS_DEFAULT_NETWORK.overhead);
    expect(zs_read_bandwidth, ZS_DEFAULT_BANDWIDTH_TEXT, ZS_DEFAULT_NETWORK.bandwidth);
}
END_TEST

START_TEST(all_spellings_of_a_value_give_the_same_bits)
{
    static const char *const times[] = {"1.7us",  "1.7 us",   "1.70US",     "1.7\u00b5s",
                                        "1700ns", "0.0017ms", "0.0000017s", "1.7 \u03bcs"};
    static const char *const bandwidths[] = {
        "100Gbit/s", "100 Gbit/s", "100gbit",   "100GBIT/S", "100Gb/s",       "100Gbps",
        "100gbps",   "12.5GB/s",   "12500MB/s", "0.1Tbit/s", "12500000 kB/s", "12500000000B/s"};

    for (size_t i = 0; i < sizeof times / sizeof *times; i++) {
        expect(zs_read_time, times[i], 1.7e-6);
    }
    for (size_t i = 0; i < sizeof bandwidths / sizeof *bandwidths; i++) {
        expect(zs_read_bandwidth, bandwidths[i], 12.5e9);
    }
    expect(zs_read_number, "60", 60);
    expect(zs_read_number, "0.3", 0.3);
}
END_TEST

START_TEST(what_could_mean_two_things_is_refused)
{
    expect_refused(zs_read_number, (const char *const[]){"", "1s", "1,5", "-1", "nan", NULL});
    expect_refused(zs_read_time,
                   (const char *const[]){"", "2.5", "us", "2,5us", "-1us", "1m", "1us x", NULL});
    expect_refused(zs_read_bandwidth,
                   (const char *const[]){"", "400", "400G", "50GB", "50gb/s", "50GB/S", "50GBPS",
                                         "50GiB/s", "1,000Mbit/s", "Gbit/s", NULL});
}
END_TEST

Suite *zs_test_suite(void)
{
    Suite *suite = suite_create("quantities");
    TCase *tests = tcase_create("quantities");

    tcase_add_test(tests, the_parameters_default_to_the_network_that_the_simulator_models);
    tcase_add_test(tests, all_spellings_of_a_value_give_the_same_bits);
    tcase_add_test(tests, what_could_mean_two_things_is_refused);
    suite_add_tcase(suite, tests);
    return suite;
}
