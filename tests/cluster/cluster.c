#include "tests/cluster/cluster.h"

#include <stdio.h>

#include "base/buffer.h"
#include "base/cleanup.h"

static struct test_daemon *daemons[8];
static size_t daemon_count;

int cluster_setup(void **state)
{
    (void)state;
    test_postgres_clear();
    daemon_count = 0;
    return 0;
}

int cluster_teardown(void **state)
{
    int result = 0;

    (void)state;
    for (size_t i = 0; i < daemon_count; i++)
        result |= test_daemon_teardown((void **)&daemons[i]);
    return result;
}

struct test_daemon *cluster_new_daemon(const char *yaml)
{
    struct test_daemon *daemon = test_daemon_new();

    assert_true(daemon_count < ARRAY_SIZE(daemons));
    daemons[daemon_count++] = daemon;
    test_write_file(daemon->config_file,
                    test_format("store: %s\nstore_password_file: %s\n"
                                "plugin_dirs: [%s/tests/cluster/plugins]\nplugins: {cluster: {home: %s}}\n%s",
                                test_postgres()->url, test_postgres()->password_file, GMPD_BUILD_DIR,
                                daemon->dir, yaml));
    return daemon;
}

struct test_daemon *cluster_start_daemon(const char *yaml)
{
    struct test_daemon *daemon = cluster_new_daemon(yaml);

    test_daemon_start(daemon);
    return daemon;
}

void cluster_set_trap(const struct test_daemon *daemon)
{
    test_write_file(test_format("%s/trap", daemon->dir), "");
}

bool cluster_has_caught(const struct test_daemon *daemon)
{
    return test_file_exists(test_format("%s/caught", daemon->dir));
}

void cluster_release(const struct test_daemon *daemon)
{
    assert_int_equal(remove(test_format("%s/caught", daemon->dir)), 0);
}

struct test_process cluster_submit(const struct test_daemon *daemon, const char *type, long first, long last)
{
    struct test_command command =
        gmpctl_command(daemon, ARGV("submit", "--each", "--batch", "all", "--cwd", "/", type));
    AUTO_BUFFER struct buffer lines = {0};

    for (long number = first; number <= last; number++)
        buffer_printf(&lines, "%ld\n", number);
    command.input = buffer_string(&lines);
    return test_spawn(&command);
}

char *cluster_finish(struct test_process process)
{
    struct test_result result = test_finish(&process);

    if (result.exit_code != 0)
        test_fail("gmpctl exited with %d:\n%s", result.exit_code, result.err);
    return result.out;
}
