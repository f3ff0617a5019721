#include "stage.h"

#include <stdlib.h>
#include <string.h>

int stage_setup(void **state)
{
    static const char *const args[] = {"--procs",     "2", "--plugin-dir", SCENES_DIR, "--http",
                                       "127.0.0.1:0", NULL};

    test_daemon_setup_stopped(state);
    ((struct test_daemon *)*state)->args = args;
    test_daemon_start(*state);
    return 0;
}

int stage_port(const struct test_daemon *daemon)
{
    const char *line = strstr(test_daemon_log(daemon), "HTTP on port ");

    if (!line)
        test_fail("the daemon did not log its port");
    return (int)strtol(line + strlen("HTTP on port "), NULL, 10);
}

const char *stage_await(const struct test_daemon *daemon, const char *id)
{
    WAIT_UNTIL(test_job_is(daemon, id, "running"));
    return id;
}

char *stage_shell(const struct test_daemon *daemon, const char *command)
{
    struct test_result result =
        test_shell("cd %s && PATH=" GMPD_BUILD_DIR "/bin:$PATH && export GMPD_SOCKET=%s && %s", daemon->dir,
                   daemon->socket, command);

    if (result.exit_code != 0)
        test_fail("%s: exit code %d\n%s%s", command, result.exit_code, result.out, result.err);
    return result.out;
}
