/* cluster.h: real daemons that share the test's PostgreSQL server. */
#pragma once

#include "tests/support/daemon.h"
#include "tests/support/postgres.h"

int cluster_setup(void **state);
int cluster_teardown(void **state);
#define cluster_test(test) cmocka_unit_test_setup_teardown(test, cluster_setup, cluster_teardown)

/* A daemon that is yet to be started. `yaml` is added to its configuration. */
struct test_daemon *cluster_new_daemon(const char *yaml);
struct test_daemon *cluster_start_daemon(const char *yaml);

/* The next "mark" job that the daemon runs stays there until it is released or cancelled. */
void cluster_set_trap(const struct test_daemon *daemon);
bool cluster_has_caught(const struct test_daemon *daemon);
void cluster_release(const struct test_daemon *daemon);

/* Starts to submit a job of `type` for each number from `first` to `last`, in the batch "all". */
struct test_process cluster_submit(const struct test_daemon *daemon, const char *type, long first, long last);

/* Requires exit code 0. */
char *cluster_finish(struct test_process process);
