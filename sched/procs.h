/* procs.h: which M holds which P, and how many Ps there are. Every call needs sched.lock unless it says not.
 */
#pragma once

#include "sched/runtime.h"

/* There is an idle P. */
void p_acquire(struct m *m);
/* The M's P serves no group. */
void p_release(struct m *m);
/* Moves the P's Gs to their group's queues and stops serving it. */
void p_vacate(struct p *p);
/* True if the P should stop, because there are fewer Ps now or pacing rests some. */
bool p_is_surplus(const struct p *p);

/* Sees to it that queued work is looked at, if a P is free for it. Call it after queueing any. */
void p_wake(void);
/* Threads or stacks have come back: the same for the groups that lacked them. */
void p_wake_stalled(void);
/* The same, if `stacks_came_back`. Takes the lock itself. */
void p_wake_stalled_if(bool stacks_came_back);
/* Like p_wake(), also for work in the ring of a busy P. */
void p_wake_thief(void);
/* Takes the lock itself. */
void p_wake_thief_unlocked(void);

static inline int procs_for_quota(double cpus)
{
    return (int)cpus + (cpus > (int)cpus);
}

/* Derives the number of Ps and the pace from the settings in `sched`. */
void procs_resize(void);
