/* oneshot.h: the commands that load plugins without becoming a daemon. Each returns the exit code. */
#pragma once

#include "daemon/supervisor/plan.h"

int oneshot_check(const struct plan *plan);

/* `argv` is the job's type and arguments. */
int oneshot_run(const struct plan *plan, int argc, char **argv);
