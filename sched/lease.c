/* lease.c: Ms that have a goroutine and no P.
 *
 * Preempted, pinned and blocked goroutines are not switched out: they keep their thread, so libc's locks and
 * thread-locals stay theirs, and a P is handed back to that thread. The thread may not even have noticed yet.
 * It stops at its next call into the runtime, or on SIGURG, and if its P is back by then it just carries on.
 */
#include "sched/lease.h"

#include "sched/preempt.h"
#include "sched/procs.h"
#include "sched/run.h"
#include "sched/share.h"
#include "sched/thread.h"

struct m *runtime_lock(void)
{
    struct m *m = runtime_enter();

    sched_lock();
    return m;
}

void runtime_unlock(struct m *m)
{
    sched_unlock();
    runtime_leave(m);
}

static void queue_for_p(struct m *m)
{
    struct g *g = load_relaxed(&m->curg);

    store_relaxed(&m->state, GMP_M_PREEMPTED);
    if (m->interrupted)
        share_enqueue_front(g, QUEUE_HELD);
    else
        share_enqueue(g, QUEUE_HELD);
}

void lease_surrender(struct m *m, gmp_m_state why)
{
    struct g *g = load_relaxed(&m->curg);

    TRACE(trace_surrender(m, why));
    m->slice_start = m->p->slice_start;
    m->unyield_ns = why == GMP_M_PREEMPTED ? m->p->unyield_ns : 0;
    p_vacate(m->p);
    p_release(m);
    store_relaxed(&m->attention, ATTENTION_TAKEN);
    store_relaxed(&m->state, (int)why);
    g->stack->m = m;
    g->group->away += why != GMP_M_PINNED; /* that one waits like any other, and may be deadlocked */
    if (why != GMP_M_SYSCALL)
        share_count_held(g->group, 1);

    if (why == GMP_M_PREEMPTED) {
        sched.preemptions++;
        if (m->interrupted)
            store_relaxed(&g->heavy, true);
        g->group->just_preempted |= !m->interrupted;
        queue_for_p(m);
    } else if (why == GMP_M_BLOCKED) {
        sched.retakes++;
        store_relaxed(&g->state, GMP_G_SYSCALL);
    } else if (why == GMP_M_SYSCALL) {
        sched.handoffs++;
    }
    if (thread_is_wanted())
        bell_ring(&sched.janitor_bell);
    p_wake();
}

bool lease_take(struct m *m, gmp_m_state why, bool interrupted)
{
    uint32_t before = load_relaxed(&m->attention);

    /* Either we see the M inside, or at its next entry it sees the bit and comes for sched.lock. */
    store_relaxed(&m->attention, before | ATTENTION_TAKEN);
    heavy_fence();

    bool outside = !load_acquire(&m->in_runtime);
    bool announced = load_relaxed(&m->state) == GMP_M_SYSCALL;
    if (!outside || (why == GMP_M_SYSCALL && !announced)) {
        store_relaxed(&m->attention, before);
        return false;
    }
    m->interrupted = interrupted && !announced;
    lease_surrender(m, announced ? GMP_M_SYSCALL : why);
    if (!announced)
        preempt_signal(m);
    return true;
}

void lease_ask(struct m *m, uint32_t attention)
{
    store_relaxed(&m->attention, load_relaxed(&m->attention) | attention);
    if (attention & ATTENTION_FORCE)
        preempt_signal(m);
}

static void grant_p(struct m *m, enum queue queue)
{
    struct g *g = load_relaxed(&m->curg);

    p_acquire(m);
    share_attach(m->p, g->group, queue);
    m->p->unyield_ns = m->p->unyield_carried = m->unyield_ns;
    m->p->unyield_mark = load_relaxed(&m->p->switches);
    g->group->away--;
    TRACE(trace_resume(m));
    store_relaxed(&g->state, GMP_G_RUNNING);
}

void lease_resume_held(gmp_group *group)
{
    struct g *g = group->queues[QUEUE_HELD].head;
    struct m *m = g->stack->m;

    grant_p(m, QUEUE_HELD);
    share_fetch(group, QUEUE_HELD, FETCH_ONE);
    share_count_held(group, -1);
    p_note_delay(m->p, g);
    if (m->interrupted)
        m->p->slice_start = m->slice_start;
    m->interrupted = false;

    bool slice_over = sched.now - m->p->slice_start >= SLICE;
    /* Release: a thread that is still running reads m->p without the lock once it sees this. */
    store_release(&m->attention, slice_over ? ATTENTION_YIELD | ATTENTION_FORCE : 0);
    if (slice_over)
        preempt_signal(m);
    if (m->parked)
        bell_ring(&m->bell);
}

bool lease_reclaim(struct m *m)
{
    if (!(load_relaxed(&m->attention) & ATTENTION_TAKEN))
        return true;
    if (!sched.idle_ps || sched.serving >= sched.allowed)
        return false;
    grant_p(m, QUEUE_READY);
    store_relaxed(&m->attention, 0);
    return true;
}

void lease_await(struct m *m)
{
    int state = load_relaxed(&m->state);

    if (!(load_relaxed(&m->attention) & ATTENTION_TAKEN))
        return;
    if (state == GMP_M_SYSCALL)
        share_count_held(load_relaxed(&m->curg)->group, 1);
    if (state == GMP_M_SYSCALL || state == GMP_M_BLOCKED) {
        queue_for_p(m);
        p_wake();
    }
    if (!m->stopped_fp)
        m->stopped_fp = (uintptr_t)__builtin_frame_address(0);
    m->parked = true;
    while (load_relaxed(&m->attention) & ATTENTION_TAKEN)
        bell_wait(&m->bell, GMP_FOREVER);
    m->parked = false;
    m->stopped_fp = 0;
}

/* Gives way on this thread if any of the bits is set. */
static void give_way_if(struct m *m, uint32_t bits)
{
    sched_lock();
    uint32_t attention = load_relaxed(&m->attention);
    if (!(attention & ATTENTION_TAKEN) && (attention & bits))
        lease_surrender(m, GMP_M_PREEMPTED);
    lease_await(m);
    sched_unlock();
}

void lease_confirm(struct m *m)
{
    if (load_acquire(&m->attention) & ATTENTION_TAKEN)
        give_way_if(m, 0);
}

void lease_attend(struct m *m)
{
    give_way_if(m, ATTENTION_FORCE);
}

struct m *lease_attend_or_yield(struct m *m)
{
    struct g *g = load_relaxed(&m->curg);

    if (g->pinned) {
        give_way_if(m, ATTENTION_YIELD);
        return m;
    }
    lease_confirm(m);
    if (!(load_relaxed(&m->attention) & ATTENTION_YIELD))
        return m;
    return g_requeue(m, load_relaxed(&g->heavy) ? QUEUE_SPENT : QUEUE_READY);
}

void lease_park_pinned(struct m *m)
{
    sched_lock();
    if (!m->wake_came) {
        lease_surrender(m, GMP_M_PINNED);
        lease_await(m);
    }
    m->wake_came = false;
    store_relaxed(&load_relaxed(&m->curg)->state, GMP_G_RUNNING);
    sched_unlock();
}

void lease_ready_pinned(struct g *g)
{
    struct m *m = g->stack->m;

    if (load_relaxed(&m->state) == GMP_M_PINNED) {
        g->group->away++;
        queue_for_p(m);
    } else {
        m->wake_came = true;
    }
}
