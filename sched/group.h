/* group.h: the life of a group. */
#pragma once

#include "sched/runtime.h"

/* Makes sched.root and queues its first goroutine, which also sets sched.running. Takes sched.lock. */
int group_start_root(void (*fn)(void *), void *arg);

/* Vacates the M's P, and ends the group if that was the last of it. Needs sched.lock, and may release it
 * meanwhile. */
void group_leave(struct m *m);
/* Ends the group if nothing is left of it. Likewise; `m` holds a P, or is NULL. */
void group_settle(struct m *m, gmp_group *group);

/* Inside the runtime, with no lock held; `m` holds a P, or is NULL. */
void group_cancel(struct m *m, gmp_group *group, int status);
/* Ends the waits of the group's own goroutines that are in `state`. The caller keeps the group alive. */
void group_end_waits(struct m *m, gmp_group *group, uint32_t state, int result);
void group_unref(gmp_group *group);

/* Walks `top` and the groups inside it, parents first. Needs sched.lock. */
gmp_group *group_next_within(const gmp_group *group, const gmp_group *top);

/* Nonzero for a goroutine, 0 for any other thread. */
FAST_PATH uint32_t group_serial_of(const struct m *m)
{
    return likely(m) ? m->group_serial : 0;
}

FAST_PATH void group_entangle(gmp_group *group)
{
    if (!load_relaxed(&group->entangled))
        store_relaxed(&group->entangled, true);
}

/* Serials leave the low bits of a word free for flags. */
#define GROUP_SERIAL_STEP 8U
