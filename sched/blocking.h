/* blocking.h: calls that may keep their thread in the kernel, under a cap. */
#pragma once

#include "sched/runtime.h"

/* gmp_blocking() for a caller known to be a goroutine. `wait_flags` is WAIT_CANCELLABLE or 0. */
int blocking_call(void (*fn)(void *), void *arg, unsigned wait_flags);

/* For the janitor, with no lock held. A lower limit takes hold as calls return. */
void blocking_set_limit(int limit);
void blocking_read_stats(gmp_totals *totals);
