#include "stage.h"

#include <signal.h>
#include <string.h>

static bool dump_has(const struct test_daemon *daemon, const char *part)
{
    return strstr(gmpctl_ok(daemon, "goroutines"), part);
}

/* The entry of the dump that has `part` in its first line. */
static char *await_entry(const struct test_daemon *daemon, const char *part)
{
    const char *found;

    WAIT_UNTIL((found = strstr(gmpctl_ok(daemon, "goroutines"), part)));
    const char *end = strstr(found, "\n\n");
    return test_format("%.*s", (int)(end ? (size_t)(end - found) : strlen(found)), found);
}

static void test_identical_stacks_are_grouped_and_static_functions_named(void **state)
{
    const struct test_daemon *daemon = *state;
    const char *first = stage_start(daemon, "park", "1000"), *second = stage_start(daemon, "park", "234");
    const char *entry = await_entry(daemon, "1234 goroutines [chan receive, ");

    assert_contains(entry, test_format("of jobs %s %s (park)", first, second));
    assert_contains(entry, "    await_message (");
    assert_contains(entry, "scenes.c:");
    await_entry(daemon, "2 goroutines [sleep, ");

    json_t *dump = gmpctl_json(daemon, "goroutines", "--json", "--job", second);
    assert_int_equal(test_json_integer(dump, "goroutines"), 235);
    assert_int_equal(test_json_integer(dump, "stacks.0.count"), 234);
    assert_string_equal(test_json_string(dump, "stacks.0.status"), "chan receive");
    assert_string_equal(test_json_string(dump, "stacks.0.entry"), "await_message");
    assert_int_equal(json_array_size(test_json_at(dump, "stacks.0.jobs")), 1);
    assert_true(json_real_value(test_json_at(dump, "stacks.0.most_wait")) > 0);
}

static void test_running_preempted_and_blocked_goroutines_have_stacks(void **state)
{
    const struct test_daemon *daemon = *state;
    const char *dozer = stage_start(daemon, "doze");

    for (int i = 0; i < 3; i++)
        stage_start(daemon, "spin");
    WAIT_UNTIL(strstr(await_entry(daemon, "[running]"), "    burn ("));
    WAIT_UNTIL(strstr(await_entry(daemon, "[preempted]"), "    burn ("));
    WAIT_UNTIL(strstr(await_entry(daemon, "[blocked]"), "    block_in_libc ("));
    assert_true(test_job_is(daemon, dozer, "running"));
}

static void test_an_old_worker_is_dumped_too(void **state)
{
    const struct test_daemon *daemon = *state;

    stage_start(daemon, "park", "5");
    gmpctl_ok(daemon, "reload");
    stage_start(daemon, "park", "7");
    WAIT_UNTIL(dump_has(daemon, "5 goroutines [chan receive") &&
               dump_has(daemon, "7 goroutines [chan receive"));
}

static void test_sigquit_logs_the_dump_and_stops_nothing(void **state)
{
    const struct test_daemon *daemon = *state;
    const char *id = stage_start(daemon, "park", "3");

    WAIT_UNTIL(dump_has(daemon, "3 goroutines [chan receive") && dump_has(daemon, "[sleep"));
    kill(daemon->process.pid, SIGQUIT);
    WAIT_UNTIL(strstr(test_daemon_log(daemon), "4 goroutines with 2 different stacks"));
    assert_contains(test_daemon_log(daemon), "await_message (");
    assert_true(test_job_is(daemon, id, "running"));
}

static void test_an_idle_daemon_has_no_goroutines(void **state)
{
    WAIT_UNTIL(test_json_integer(gmpctl_json(*state, "goroutines", "--json"), "goroutines") == 0);
    assert_contains(gmpctl(*state, "goroutines").err, "0 goroutines");
}

static void test_a_stopped_worker_is_reported_and_can_be_dumped_later(void **state)
{
    const struct test_daemon *daemon = *state;
    pid_t worker = (pid_t)test_daemon_status(daemon, "workers.0.pid");

    stage_start(daemon, "park", "3");
    kill(worker, SIGSTOP);
    WAIT_UNTIL(strstr(test_read_file(test_format("/proc/%d/stat", worker), NULL), ") T "));
    struct test_result result = gmpctl(daemon, "goroutines");
    assert_int_equal(result.exit_code, 1);
    assert_contains(result.err, test_format("worker %d did not answer", worker));

    kill(worker, SIGCONT);
    WAIT_UNTIL(dump_has(daemon, "3 goroutines [chan receive"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stage_test(test_identical_stacks_are_grouped_and_static_functions_named),
        stage_test(test_running_preempted_and_blocked_goroutines_have_stacks),
        stage_test(test_an_old_worker_is_dumped_too),
        stage_test(test_sigquit_logs_the_dump_and_stops_nothing),
        stage_test(test_an_idle_daemon_has_no_goroutines),
        stage_test(test_a_stopped_worker_is_reported_and_can_be_dumped_later),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
