/* lease.h: entering and leaving the runtime. Outside it, an M's P can be taken away at any moment. */
#pragma once

#include "sched/runtime.h"

/* These cope with `m->attention`. The first only makes sure of a P; the second also gives way if forced to;
 * the last, if asked to, and returns the M that the goroutine is on then. */
void lease_confirm(struct m *m);
void lease_attend(struct m *m);
struct m *lease_attend_or_yield(struct m *m);

/* Returns what needs attention. Pairs with the heavy fence in lease_take(). */
FAST_PATH uint32_t runtime_mark_entry(struct m *m)
{
    store_relaxed(&m->in_runtime, true);
    light_fence();
    return load_acquire(&m->attention);
}

/* Returns the caller's M, which then holds a P; or NULL outside a goroutine. Never changes thread. Any
 * runtime lock may be taken only between this and runtime_leave(). */
FAST_PATH struct m *runtime_enter(void)
{
    struct m *m = arch_current_m();

    if (likely(m) && unlikely(runtime_mark_entry(m) & ~(uint32_t)ATTENTION_YIELD))
        lease_attend(m);
    return m;
}

/* The same where the goroutine can wait, and so may change thread. */
FAST_PATH struct m *runtime_reenter_to_wait(void)
{
    struct m *m = arch_current_m();

    if (likely(m) && unlikely(runtime_mark_entry(m)))
        m = lease_attend_or_yield(m);
    return m;
}

/* Also counts the call, as the program's progress. Waits that contention adds must not pass for that. */
FAST_PATH struct m *runtime_enter_to_wait(void)
{
    struct m *m = runtime_reenter_to_wait();

    if (likely(m))
        counter_bump(&m->calls);
    return m;
}

FAST_PATH void runtime_leave(struct m *m)
{
    /* Release: hands the P's contents to sysmon. Pairs with the load in lease_take(). */
    if (likely(m))
        store_release(&m->in_runtime, false);
    light_fence();
}

/* runtime_enter() and sched_lock(), and the reverse. */
struct m *runtime_lock(void);
void runtime_unlock(struct m *m);

/* Waits, with sched.lock not held, for the pinned goroutine to be readied and given a P. */
void lease_park_pinned(struct m *m);

/* The rest need sched.lock. */

/* The M, which is the caller's or is outside the runtime, lets go of its P and keeps its goroutine. */
void lease_surrender(struct m *m, gmp_m_state why);
/* For sysmon. An M that is in a blocking call is taken as such, whatever `why` says. False if it is inside
 * the runtime. An `interrupted` goroutine gets the rest of its slice as soon as the prompt ones have run. */
bool lease_take(struct m *m, gmp_m_state why, bool interrupted);
void lease_ask(struct m *m, uint32_t attention);
/* Returns once the caller's M has a P. */
void lease_await(struct m *m);
/* Back from a blocking call: takes an idle P, if one may be had. */
bool lease_reclaim(struct m *m);
/* Gives an idle P to the first of the group's QUEUE_HELD. */
void lease_resume_held(gmp_group *group);
void lease_ready_pinned(struct g *g);
