/* standalone.h: the executor without a daemon. Both calls use libev's default loop, print their own
 * messages and return the exit code for the program. */
#pragma once

#include "daemon/worker/executor.h"

/* `gmpd run`: runs argv (the type first) in the current directory, then its follow-ups. SIGINT, SIGTERM and
 * SIGHUP cancel it, and it is killed after `grace_ns`. */
int standalone_run(const struct executor_settings *settings, const struct executor_budget *budget,
                   int64_t grace_ns, int argc, char **argv);

/* The plugin half of `gmpd check`: loads every plugin in a worker, init hooks included, and lists the types.
 */
int standalone_check(const struct executor_settings *settings);
