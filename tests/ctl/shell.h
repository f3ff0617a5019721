/* shell.h: gmpctl as users drive it: from bash, in the daemon's directory, with or without a terminal. */
#pragma once

#include "tests/support/daemon.h"

/* A job that runs until the file `go` exists, having printed "started". */
#define GATED_JOB "exec", "sh", "-c", "echo started; until [ -e go ]; do sleep 0.01; done; echo done"
void open_gate(const struct test_daemon *daemon);

struct test_command shell_command(const struct test_daemon *daemon, const char *script);
struct test_result shell(const struct test_daemon *daemon, const char *script);

/* Requires exit code 0, and returns the output. */
char *shell_ok(const struct test_daemon *daemon, const char *script);

/* Runs the script on a pseudo-terminal 80 columns wide. Both its outputs arrive as the standard one. */
struct test_process spawn_on_terminal(const struct test_daemon *daemon, const char *script);
char *run_on_terminal(const struct test_daemon *daemon, const char *script);

void assert_fails(struct test_result result, int exit_code, const char *cause);

/* Starts a stopped daemon with these settings and the job type of load_plugin.c. */
void start_with_load_plugin(struct test_daemon *daemon, const char *settings);
