/* settings.h: filling `settings` from gmp_options and the environment. */
#pragma once

#include "sched/runtime.h"

/* -EINVAL, with the cause on standard error, for a value that is out of range. */
int settings_load(const gmp_options *options);
