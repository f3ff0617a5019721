/* witnessed.h: a test daemon that has the job types of witness.c. */
#pragma once

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/daemon.h"

static inline void configure(const struct test_daemon *daemon, const char *yaml)
{
    const char *draft = test_format("%s.new", daemon->config_file);

    /* A reload that is under way must not see half a file. */
    test_write_file(draft, test_format("plugin_dirs: %s\n%s\n", WITNESS_DIR, yaml));
    assert_int_equal(rename(draft, daemon->config_file), 0);
}

static inline struct test_daemon *start_with(void **state, const char *yaml)
{
    configure(*state, yaml);
    test_daemon_start(*state);
    return *state;
}

/* A file that holds jobs back until it is removed. */
static inline const char *close_gate(void)
{
    const char *gate = test_format("%s/gate", test_scratch_dir());

    test_write_file(gate, "");
    return gate;
}

static inline json_t *status_of(const struct test_daemon *daemon)
{
    return gmpctl_json(daemon, "status", "--json");
}

/* Submits `greet`, and returns its id once its code is running. */
static inline const char *start_greeting(const struct test_daemon *daemon, const char *gate)
{
    long long before = test_daemon_status(daemon, "scheduler.spawns");
    const char *id = gmpctl_ok(daemon, "submit", "greet", gate);

    WAIT_UNTIL(test_job_is(daemon, id, "running") && test_daemon_status(daemon, "scheduler.spawns") > before);
    return id;
}
