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
/* True while some group has left the tree and has yet to wake its waiters. Needs sched.lock. */
bool group_is_ending(void);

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

/* Serials leave the low bits of a word free for flags. */
#define GROUP_SERIAL_STEP 8U

/* A group is entangled if others may know its channels and locks. Those remember only their user's serial, so
 * the mark is kept by serial. Of serials that share an entry, marking one marks the older ones too, which can
 * only delay a deadlock report. */
enum { ENTANGLED_ENTRIES = 1 << 14 };
extern _Atomic uint32_t newest_entangled[ENTANGLED_ENTRIES];

FAST_PATH _Atomic uint32_t *entangled_entry(uint32_t serial)
{
    return &newest_entangled[serial / GROUP_SERIAL_STEP % ENTANGLED_ENTRIES];
}

FAST_PATH bool group_is_entangled(uint32_t serial)
{
    return load_relaxed(entangled_entry(serial)) >= serial;
}

/* Does nothing for 0. */
FAST_PATH void group_entangle(uint32_t serial)
{
    _Atomic uint32_t *entry = entangled_entry(serial);

    for (uint32_t newest = load_relaxed(entry); unlikely(newest < serial);)
        if (atomic_compare_exchange_weak(entry, &newest, serial))
            break;
}
