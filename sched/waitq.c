#include "sched/waitq.h"

enum { BUCKET_BITS = 12 };

/* Each address has a ring of waiters, and a bucket chains only the rings' heads: a million waiters on one
 * address do not slow down another. */
struct waiter {
    const _Atomic uint32_t *word;
    struct wait *wait;
    struct waiter *next, *previous; /* `next` is NULL once it is out of the ring */
    struct waiter *next_ring;
};

static struct bucket {
    struct spinlock lock;
    struct waiter *rings;
} buckets[1 << BUCKET_BITS];

static struct bucket *bucket_of(const _Atomic uint32_t *word)
{
    return &buckets[(uintptr_t)word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

/* The link that points to the word's ring, or the NULL at the end of the chain. */
static struct waiter **find_ring(struct bucket *bucket, const _Atomic uint32_t *word)
{
    struct waiter **link = &bucket->rings;

    while (*link && (*link)->word != word)
        link = &(*link)->next_ring;
    return link;
}

static void insert(struct waiter **link, struct waiter *waiter, bool in_front)
{
    struct waiter *head = *link;

    waiter->next = head ? head : waiter;
    waiter->previous = head ? head->previous : waiter;
    waiter->previous->next = waiter;
    waiter->next->previous = waiter;
    if (!head || in_front) {
        waiter->next_ring = head ? head->next_ring : NULL;
        *link = waiter;
    }
}

static void remove_waiter(struct waiter **link, struct waiter *waiter)
{
    if (waiter->next == waiter) {
        *link = waiter->next_ring;
    } else if (*link == waiter) {
        waiter->next->next_ring = waiter->next_ring;
        *link = waiter->next;
    }
    waiter->previous->next = waiter->next;
    waiter->next->previous = waiter->previous;
    waiter->next = NULL;
}

int waitq_wait(const _Atomic uint32_t *word, uint32_t expected, unsigned how, int64_t deadline)
{
    if (deadline_forbids_wait(deadline))
        return (how & WAIT_CANCELLABLE) && gmp_cancelled() ? -ECANCELED : -ETIMEDOUT;

    struct m *m = runtime_reenter_to_wait();
    struct bucket *bucket = bucket_of(word);
    spin_lock(&bucket->lock);
    if (load_acquire(word) != expected) {
        spin_unlock(&bucket->lock);
        runtime_leave(m);
        return -EAGAIN;
    }

    struct wait for_thread;
    struct waiter waiter = {.word = word, .wait = wait_begin(m, &for_thread, how)};
    struct wait *wait = waiter.wait;
    insert(find_ring(bucket, word), &waiter, how & WAIT_IN_FRONT);
    spin_unlock(&bucket->lock);

    m = wait_commit(m, wait, how, deadline);
    if (wait->winner != &waiter) {
        spin_lock(&bucket->lock);
        if (waiter.next)
            remove_waiter(find_ring(bucket, word), &waiter);
        spin_unlock(&bucket->lock);
    }

    int r = wait->result;
    runtime_leave(m);
    return wait_finish(r);
}

size_t waitq_collect(const _Atomic uint32_t *word, size_t most, int token, struct glist *gs)
{
    struct bucket *bucket = bucket_of(word);
    size_t woken = 0;

    spin_lock(&bucket->lock);
    for (struct waiter **link = find_ring(bucket, word); woken < most && *link && (*link)->word == word;) {
        struct waiter *waiter = *link;

        remove_waiter(link, waiter);
        if (wait_claim(waiter->wait, token, waiter)) {
            wait_wake_into(waiter->wait, gs);
            woken++;
        }
    }
    spin_unlock(&bucket->lock);
    return woken;
}

size_t waitq_wake(const _Atomic uint32_t *word, size_t most, int token)
{
    struct m *m = runtime_enter();
    struct glist gs = {0};
    size_t woken = waitq_collect(word, most, token, &gs);

    if (gs.length == 1)
        g_ready(m, gs.head);
    else if (gs.head)
        g_ready_all(m, &gs);
    runtime_leave(m);
    return woken;
}

/* A release clears the flag, so that further ones make no call until a woken waiter has run. That waiter sets
 * it again for the others, and wakes as many as there are permits left. */
enum { PERMITS_AWAITED = 1, ONE_PERMIT = 2 };

static bool permits_try_acquire(_Atomic uint32_t *word)
{
    for (uint32_t state = load_relaxed(word); state >= ONE_PERMIT;)
        if (atomic_compare_exchange_weak(word, &state, state - ONE_PERMIT))
            return true;
    return false;
}

int permits_acquire(_Atomic uint32_t *word, unsigned how, int64_t deadline)
{
    if (permits_try_acquire(word))
        return 0;
    for (;;) {
        uint32_t state = load_relaxed(word);
        uint32_t left = state >= ONE_PERMIT ? state / ONE_PERMIT - 1 : 0;

        if (!atomic_compare_exchange_weak(word, &state, left * ONE_PERMIT | PERMITS_AWAITED))
            continue;
        if (state >= ONE_PERMIT) {
            if (left > 0)
                waitq_wake(word, left, 0);
            return 0;
        }

        int r = waitq_wait(word, PERMITS_AWAITED, how, deadline);
        if (r < 0 && r != -EAGAIN)
            return r;
    }
}

/* 1 if waiters must be woken. */
static int add_permits(_Atomic uint32_t *word, uint32_t count)
{
    uint32_t state = load_relaxed(word);

    if (count == 0)
        return 0;
    do {
        if (count > MAX_PERMITS - state / ONE_PERMIT)
            return -EOVERFLOW;
    } while (!atomic_compare_exchange_weak(word, &state, (state / ONE_PERMIT + count) * ONE_PERMIT));
    return (int)(state & PERMITS_AWAITED);
}

int permits_release(_Atomic uint32_t *word, uint32_t count)
{
    int r = add_permits(word, count);

    if (r > 0)
        waitq_wake(word, count, 0);
    return r < 0 ? r : 0;
}

int permits_collect(_Atomic uint32_t *word, uint32_t count, struct glist *gs)
{
    int r = add_permits(word, count);

    if (r > 0)
        waitq_collect(word, count, 0, gs);
    return r < 0 ? r : 0;
}
