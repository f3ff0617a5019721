/* supervisor.h: the daemon. */
#pragma once

#include "config/config.h"

/* Serves until it is told to stop, and returns the exit code. Each reload reads `sources` again. */
int supervisor_run(const struct config_sources *sources);
