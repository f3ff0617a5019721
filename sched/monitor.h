/* monitor.h: the two threads that run no goroutines. Sysmon watches the Ps and never takes a libc lock. The
 * janitor, which is gmp_run()'s caller, does whatever may: it creates threads, reads limits and reports. */
#pragma once

#include "sched/runtime.h"

/* sysmon.c */
void *sysmon_main(void *unused);

/* pace.c, for sysmon. Reads clocks, with no lock held. */
void pace_reset(void);
void pace_measure(void);
/* Sets sched.paced, under sched.lock. */
void pace_apply(void);

/* crowd.c, for sysmon. */
void crowd_reset(void);
/* Sets sched.allowed, under sched.lock, once the Ps' time has been charged. */
void crowd_apply(void);

/* janitor.c. These need sched.lock, and release it meanwhile. */
void janitor_read_limits(void);
/* Returns once the root group has ended. */
void janitor_run(void);

/* stuck.c, for the janitor; likewise. Fails the groups that can never go on. */
void stuck_check(void);

/* stats.c */
/* Under sched.lock. */
void stats_publish(void);
/* For GMP_DEBUG=schedtrace; with no lock held. */
void stats_print_trace(void);

/* dump.c */
void dump_to_stderr(const gmp_group *group);

/* fault.c */
void fault_install(void);
void fault_uninstall(void);
