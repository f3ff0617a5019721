/* blocking.c: the call runs on the goroutine's own thread, which keeps its P at first, since most are quick.
 * Sysmon takes the P from one that is not; a function that has lately been slow gives it up beforehand. */
#include "sched/blocking.h"

#include "sched/waitq.h"

#define SLOW_CALL (40 * GMP_MICROSECOND)
enum { HISTORY_BITS = 6, SLOW_SCORE = 3, MAX_SCORE = 4 };

static CACHE_ALIGNED _Atomic uint32_t slots;
static _Atomic int limit, slots_owed, waiting;
static CACHE_ALIGNED _Atomic uint8_t scores[1 << HISTORY_BITS];

/* True if the slot was used to pay for a lowered limit. */
static bool pay_owed_slot(void)
{
    for (int owed = load_relaxed(&slots_owed); owed > 0;)
        if (atomic_compare_exchange_weak(&slots_owed, &owed, owed - 1))
            return true;
    return false;
}

static void release_slot(void)
{
    if (!pay_owed_slot())
        permits_release(&slots, 1);
}

void blocking_set_limit(int new_limit)
{
    int change = new_limit - atomic_exchange(&limit, new_limit);

    for (; change > 0; change--)
        release_slot();
    atomic_fetch_sub(&slots_owed, change);
    for (; change < 0 && permits_try_acquire(&slots); change++)
        release_slot();
}

void blocking_read_stats(gmp_totals *totals)
{
    int active = load_relaxed(&limit) + load_relaxed(&slots_owed) - (int)(load_relaxed(&slots) / 2);

    totals->blocking_max = load_relaxed(&limit);
    totals->blocking_active = active > 0 ? active : 0;
    totals->blocking_waiting = load_relaxed(&waiting);
}

static int acquire_slot(unsigned wait_flags)
{
    if (likely(permits_try_acquire(&slots)))
        return 0;
    atomic_fetch_add(&waiting, 1);

    int r = permits_acquire(&slots, WAIT_BLOCKING_SLOT | WAIT_EXTERNAL | wait_flags, GMP_FOREVER);
    atomic_fetch_sub(&waiting, 1);
    return r;
}

static _Atomic uint8_t *score_of(void (*fn)(void *))
{
    return &scores[(uintptr_t)fn * UINT64_C(0x9e3779b97f4a7c15) >> (64 - HISTORY_BITS)];
}

/* Two slow calls in a row mark a function as slow, and two quick ones clear it. */
static void record_duration(_Atomic uint8_t *score, int64_t duration)
{
    int before = load_relaxed(score);
    int after = before + (duration >= SLOW_CALL ? 2 : -1);

    after = after < 0 ? 0 : after > MAX_SCORE ? MAX_SCORE : after;
    if (after != before)
        store_relaxed(score, (uint8_t)after);
}

/* Out of line, so that the thread-local's address is not kept from before a switch. */
static SLOW_PATH void set_current_m(struct m *m)
{
    light_fence();
    current_m = m;
    light_fence();
}

static void begin_call(struct m *m, bool hand_off)
{
    store_relaxed(&m->state, GMP_M_SYSCALL);
    store_relaxed(&load_relaxed(&m->curg)->state, GMP_G_SYSCALL);
    counter_bump(&m->p->syscalls);
    TRACE(trace_call(m));
    if (hand_off) {
        sched_lock();
        lease_surrender(m, GMP_M_SYSCALL);
        sched_unlock();
    }
    set_current_m(NULL);
    runtime_leave(m);
}

static bool still_has_p(struct m *m)
{
    if (likely(!(runtime_mark_entry(m) & ATTENTION_TAKEN)))
        return true;
    sched_lock();

    bool has_p = lease_reclaim(m);
    sched_unlock();
    return has_p;
}

/* The slot goes back before this waits for a P, and otherwise after it has one, so that whoever gets the slot
 * can run here next. */
static void end_call(struct m *m)
{
    struct g *g = load_relaxed(&m->curg);
    bool has_p = still_has_p(m);

    if (!has_p)
        release_slot();
    set_current_m(m);
    m->stopped_fp = 0;
    if (has_p) {
        store_relaxed(&m->state, GMP_M_RUNNING);
        store_relaxed(&g->state, GMP_G_RUNNING);
        TRACE(trace_return(m));
    } else if (g->pinned) {
        lease_confirm(m);
    } else {
        m = g_requeue(m, QUEUE_READY);
    }
    runtime_leave(m);
    if (has_p)
        release_slot();
}

int blocking_call(void (*fn)(void *), void *arg, unsigned wait_flags)
{
    _Atomic uint8_t *score = score_of(fn);

    /* Give way first, not with a slot in hand. */
    struct m *m = runtime_enter_to_wait();
    bool cancelled = wait_flags && m_is_cancelled(m);
    runtime_leave(m);

    int r = cancelled ? -ECANCELED : acquire_slot(wait_flags);
    if (r < 0)
        return r;

    m = runtime_enter();
    m->stopped_fp = (uintptr_t)__builtin_frame_address(0);
    begin_call(m, load_relaxed(score) >= SLOW_SCORE);

    int64_t start = gmp_now();
    fn(arg);
    record_duration(score, gmp_now() - start);
    end_call(m);
    return 0;
}

int gmp_blocking(void (*fn)(void *), void *arg)
{
    if (!arch_current_m())
        return MISUSE(-EPERM, "gmp_blocking() was called outside a goroutine");
    return fn ? blocking_call(fn, arg, WAIT_CANCELLABLE) : -EINVAL;
}
