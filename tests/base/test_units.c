#include "base/cleanup.h"
#include "base/nearest.h"
#include "base/units.h"
#include "tests/support/support.h"

struct example {
    const char *text;
    int64_t value;
};

static struct error error;

static void test_durations_mean_what_they_look_like(void **state)
{
    static const struct example examples[] = {
        {"30s", 30000000000},
        {"30", 30000000000},
        {" 1.5 s ", 1500000000},
        {"0.1s", 100000000},
        {".5s", 500000000},
        {"250ms", 250000000},
        {"10us", 10000},
        {"10µs", 10000},
        {"7ns", 7},
        {"1h30m", 5400000000000},
        {"1h 30min", 5400000000000},
        {"5 Minutes", 300000000000},
        {"7d", 604800000000000},
        {"1w", 604800000000000},
        {"0", 0},
    };
    int64_t ns;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
        assert_int_equal(parse_duration(examples[i].text, &ns, &error), 0);
        assert_int_equal(ns, examples[i].value);
    }
}

static void test_unclear_durations_are_refused(void **state)
{
    int64_t ns;

    (void)state;
    for (const char *const *text = ARGV("", "s", "-1s", "1h30", "1 30", "30 1s", "1:30", "1,5s", "1.2.3",
                                        "5x", "1mo", "nan", "0x10", "1M", "6M");
         *text; text++)
        if (parse_duration(*text, &ns, &error) != -EINVAL)
            test_fail("\"%s\" was not refused", *text);
    assert_int_equal(parse_duration("40000d", &ns, &error), -ERANGE);
    assert_int_equal(parse_duration("99999999999999999999999s", &ns, &error), -ERANGE);
    assert_int_equal(parse_duration("1e999999999999999999999", &ns, &error), -ERANGE);
    parse_duration("-5s", &ns, &error);
    assert_string_equal(error.message, "\"-5s\" is negative, which a duration cannot be");
}

static void test_sizes_follow_kubernetes(void **state)
{
    static const struct example examples[] = {
        {"4096", 4096},       {"512Mi", 536870912}, {"512 MiB", 536870912}, {"1.5Gi", 1610612736},
        {"100MB", 100000000}, {"1k", 1000},         {"129e6", 129000000},   {"2ti", 2199023255552},
    };
    uint64_t bytes;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
        assert_int_equal(parse_size(examples[i].text, &bytes, &error), 0);
        assert_int_equal(bytes, examples[i].value);
    }
    assert_int_equal(parse_size("1Mi 1Ki", &bytes, &error), -EINVAL);
    assert_int_equal(parse_size("1,000", &bytes, &error), -EINVAL);
    assert_int_equal(parse_size("9000000Ti", &bytes, &error), -ERANGE);
}

static void test_cpus_can_be_millicores_or_percent(void **state)
{
    double cpus;

    (void)state;
    for (const char *const *text = ARGV("1.5", "1500m", "150%", "1.5 cores"); *text; text++) {
        assert_int_equal(parse_cpus(*text, &cpus, &error), 0);
        assert_true(cpus == 1.5);
    }
    assert_int_equal(parse_cpus("0", &cpus, &error), -ERANGE);
    assert_int_equal(parse_cpus("2Gi", &cpus, &error), -EINVAL);
}

static void assert_rate(const char *text, int64_t count, int64_t period_ns)
{
    struct rate rate;

    assert_int_equal(parse_rate(text, &rate, &error), 0);
    assert_int_equal(rate.count, count);
    assert_int_equal(rate.period_ns, period_ns);
}

static void test_rates_become_a_whole_count_and_a_period(void **state)
{
    struct rate rate;

    (void)state;
    assert_rate("10", 10, NS_PER_SECOND);
    assert_rate("600 / min", 600, NS_PER_MINUTE);
    assert_rate("5/10s", 5, 10 * NS_PER_SECOND);
    assert_rate("0.5/s", 1, 2 * NS_PER_SECOND);
    assert_rate("2.5/s", 2, 800 * NS_PER_MS);
    assert_string_equal(format_rate(2.5).text, "2.5/s");
    assert_string_equal(format_rate(1.0 / 60).text, "1/min");
    assert_string_equal(format_rate(1.0 / 7200).text, "12/d");
    assert_int_equal(parse_rate("0/s", &rate, &error), -ERANGE);
    assert_int_equal(parse_rate("1/0s", &rate, &error), -ERANGE);
    assert_int_equal(parse_rate("10s", &rate, &error), -EINVAL);
}

static void test_integers_are_decimal_whole_and_in_range(void **state)
{
    static const struct example examples[] = {
        {"010", 10}, {"-3", -3}, {"+3", 3}, {"1_000", 1000}, {"4.0", 4}};
    int64_t value;

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
        assert_int_equal(parse_integer(examples[i].text, -5, 1000, &value, &error), 0);
        assert_int_equal(value, examples[i].value);
    }
    for (const char *const *text = ARGV("", "4.5", "4x", "--4", "1.000", "1,000"); *text; text++)
        if (parse_integer(*text, 0, 10000, &value, &error) != -EINVAL)
            test_fail("\"%s\" was not refused", *text);
    assert_int_equal(parse_integer("11", 1, 10, &value, &error), -ERANGE);
    assert_string_equal(error.message, "\"11\" is not between 1 and 10");
}

static void test_amounts_are_shown_briefly(void **state)
{
    (void)state;
    assert_string_equal(format_duration(0).text, "0s");
    assert_string_equal(format_duration(12345678).text, "12.3ms");
    assert_string_equal(format_duration(10 * NS_PER_SECOND).text, "10s");
    assert_string_equal(format_duration(150 * NS_PER_SECOND).text, "2m30s");
    assert_string_equal(format_duration(7 * NS_PER_DAY).text, "7d");
    assert_string_equal(format_size(0).text, "0B");
    assert_string_equal(format_size(3 * MIB / 2).text, "1.5MiB");
    assert_string_equal(format_size(MIB - 1).text, "1MiB");
    assert_string_equal(format_cpus(100).text, "100");
    assert_string_equal(format_cpus(0.25).text, "0.25");
}

static const char *suggestion(const char *typed)
{
    struct nearest search = {.typed = typed};

    for (const char *const *name = ARGV("max_blocking", "max_running", "procs", "shutdown_grace"); *name;
         name++)
        nearest_offer(&search, *name);
    return search.best ? search.best : "nothing";
}

static void test_only_a_near_name_is_suggested(void **state)
{
    (void)state;
    assert_string_equal(suggestion("porcs"), "procs");
    assert_string_equal(suggestion("maxRunning"), "max_running");
    assert_string_equal(suggestion("Max-Blocking"), "max_blocking");
    assert_string_equal(suggestion("grace"), "shutdown_grace");
    assert_string_equal(suggestion("colour"), "nothing");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_durations_mean_what_they_look_like),
        cmocka_unit_test(test_unclear_durations_are_refused),
        cmocka_unit_test(test_sizes_follow_kubernetes),
        cmocka_unit_test(test_cpus_can_be_millicores_or_percent),
        cmocka_unit_test(test_rates_become_a_whole_count_and_a_period),
        cmocka_unit_test(test_integers_are_decimal_whole_and_in_range),
        cmocka_unit_test(test_amounts_are_shown_briefly),
        cmocka_unit_test(test_only_a_near_name_is_suggested),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
