/* launch.c: top is a program of its own, so that no other command pays for loading ncurses. */
#include "base/cleanup.h"
#include "base/paths.h"
#include "ctl/commands.h"
#include "ctl/print.h"

static const double MIN_INTERVAL = 0.1, MAX_INTERVAL = 3600;

int command_top(const struct invocation *invocation)
{
    double interval =
        given(invocation, OPT_INTERVAL) ? json_number_value(invocation->values[OPT_INTERVAL]) : 1;
    AUTO_FREE char *program = path_installed(TOP_PROGRAM);
    char milliseconds[16];

    if (interval < MIN_INTERVAL || interval > MAX_INTERVAL)
        return usage_error(invocation->command, "--interval must be from 100ms to 1h");
    if (given(invocation, OPT_JSON) || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return usage_error(invocation->command,
                           "top needs a terminal; in a script, use status --detail --json");
    if (given(invocation, OPT_SOCKET))
        setenv("GMPD_SOCKET", json_string_value(invocation->values[OPT_SOCKET]), true);
    snprintf(milliseconds, sizeof milliseconds, "%.0f", interval * 1000);
    if (program)
        execl(program, "gmpctl", milliseconds, NULL);
    return complain(STATUS_FAILED, "could not run \"%s\": %m", program ? program : TOP_PROGRAM);
}
