#include "tests/ctl/shell.h"

#include <stdlib.h>
#include <string.h>

void open_gate(const struct test_daemon *daemon)
{
    test_write_file(test_format("%s/go", daemon->dir), "");
}

struct test_command shell_command(const struct test_daemon *daemon, const char *script)
{
    const char *argv[] = {
        "bash", "-o", "pipefail", "-c", test_format("PATH='%s/bin':$PATH\n%s", GMPD_BUILD_DIR, script), NULL};
    struct test_command command = gmpctl_command(daemon, ARGV("status"));

    command.argv = memcpy(test_keep(malloc(sizeof argv)), argv, sizeof argv);
    return command;
}

struct test_result shell(const struct test_daemon *daemon, const char *script)
{
    struct test_command command = shell_command(daemon, script);

    return test_run(&command);
}

char *shell_ok(const struct test_daemon *daemon, const char *script)
{
    struct test_result result = shell(daemon, script);

    if (result.exit_code != 0)
        test_fail("exit code %d from: %s\n%s%s", result.exit_code, script, result.out, result.err);
    return result.out;
}

struct test_process spawn_on_terminal(const struct test_daemon *daemon, const char *script)
{
    const char *file = test_format("%s/script", test_scratch_dir());

    test_write_file(file, test_format("stty cols 80 rows 24 -onlcr\n%s\n", script));
    struct test_command command =
        shell_command(daemon, test_format("exec script -qefc 'bash %s' /dev/null", file));
    return test_spawn(&command);
}

char *run_on_terminal(const struct test_daemon *daemon, const char *script)
{
    struct test_process process = spawn_on_terminal(daemon, script);

    return test_finish(&process).out;
}

void assert_fails(struct test_result result, int exit_code, const char *cause)
{
    assert_contains(result.err, cause);
    assert_int_equal(result.exit_code, exit_code);
}

void start_with_load_plugin(struct test_daemon *daemon, const char *settings)
{
    test_write_file(daemon->config_file,
                    test_format("plugin_dirs: ['%s/tests/ctl/plugins']\n%s\n", GMPD_BUILD_DIR, settings));
    test_daemon_start(daemon);
}
