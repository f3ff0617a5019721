/* daemon.h: a real gmpd from the build tree, in a scratch directory of its own, and gmpctl aimed at it. */
#pragma once

#include <jansson.h>

#include "tests/support/support.h"

struct test_daemon {
    const char *dir;
    const char *socket;
    const char *state_dir;
    const char *config_file; /* starts empty; write it before starting or reloading */
    const char *log_file;    /* both outputs of every start */

    /* Optional, set before starting. */
    const char *const *args;
    const char *const *env;
    void (*prepare)(void *arg);
    void *prepare_arg;

    struct test_process process; /* pid 0 while it is not running */
};

/* Makes the directory and starts nothing. */
struct test_daemon *test_daemon_new(void);

/* Returns once it answers requests. Call it again to restart on the same state. */
void test_daemon_start(struct test_daemon *daemon);
void test_daemon_spawn(struct test_daemon *daemon); /* returns at once */

/* Sends the signal, or none if 0, and returns the exit code, which is 128 + N after death by signal N. */
int test_daemon_stop(struct test_daemon *daemon, int signal_number);

char *test_daemon_log(const struct test_daemon *daemon);

/* cmocka fixtures whose state is a test_daemon. The teardown fails the test, printing the log, unless a
 * daemon that is still running exits with 0 on SIGTERM and the log holds no sanitizer report. */
int test_daemon_setup(void **state);         /* started */
int test_daemon_setup_stopped(void **state); /* for the test to configure and start */
int test_daemon_teardown(void **state);

#define daemon_test(test) cmocka_unit_test_setup_teardown(test, test_daemon_setup, test_daemon_teardown)
#define stopped_daemon_test(test) \
    cmocka_unit_test_setup_teardown(test, test_daemon_setup_stopped, test_daemon_teardown)

/* The command that runs gmpctl with `args` in the daemon's directory, to adjust and to run or spawn. */
struct test_command gmpctl_command(const struct test_daemon *daemon, const char *const *args);
struct test_result gmpctl_run(const struct test_daemon *daemon, const char *const *args);
char *gmpctl_output(const struct test_daemon *daemon, const char *const *args);

/* gmpctl(daemon, "run", "noop").exit_code */
#define gmpctl(daemon, ...) gmpctl_run(daemon, ARGV(__VA_ARGS__))

/* Requires exit code 0, and returns the output without its last newline: id = gmpctl_ok(d, "submit", ...). */
#define gmpctl_ok(daemon, ...) gmpctl_output(daemon, ARGV(__VA_ARGS__))

/* gmpctl_json(daemon, "status", "--json") */
#define gmpctl_json(daemon, ...) test_parse_json(gmpctl_ok(daemon, __VA_ARGS__))
json_t *test_parse_json(const char *text); /* lasts until exit */

/* The value at a dotted path such as "jobs.running" or "local_runqueues.0", which must exist. */
json_t *test_json_at(json_t *object, const char *path);
long long test_json_integer(json_t *object, const char *path);
const char *test_json_string(json_t *object, const char *path);

/* An integer of `status --json`, and the state of a job. */
long long test_daemon_status(const struct test_daemon *daemon, const char *path);
bool test_job_is(const struct test_daemon *daemon, const char *id, const char *state);
