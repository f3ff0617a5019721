/* stage.h: a daemon with two Ps, the jobs of scenes.c and an HTTP listener on loopback. */
#pragma once

#include "tests/support/daemon.h"

int stage_setup(void **state);
#define stage_test(test) cmocka_unit_test_setup_teardown(test, stage_setup, test_daemon_teardown)

int stage_port(const struct test_daemon *daemon);

/* Submits a job and returns its id once it runs. */
#define stage_start(daemon, ...) stage_await(daemon, gmpctl_ok(daemon, "submit", __VA_ARGS__))
const char *stage_await(const struct test_daemon *daemon, const char *id);

/* Runs a bash command that must succeed, in the daemon's directory, and returns its output. */
char *stage_shell(const struct test_daemon *daemon, const char *command);
