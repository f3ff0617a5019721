#include "sched/netpoll.h"

#include "base/cleanup.h"
#include "sched/direct.h"
#include "sched/waitq.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

/* Descriptors beyond the table share entries, and so wake each other needlessly. */
enum { TABLE_SIZE = 1 << 22, EVENT_BATCH = 128, TIMER_EVENT = -1, DISK_EVENT = -2 };

static struct fd_state *table;
static int epoll_fd = -1, timer_fd = -1;
static CACHE_ALIGNED _Atomic int waiter_count, disk_waiter_count;
static _Atomic bool polled_lately;

enum { MAX_GUESSES = 4096, GUESS_LAPSED = 1 };
/* How many polls a guess lasts. A reply takes two, but other Ps may poll several times while one P runs the
 * goroutine that is to send it. */
enum { POLLS_ALONE = 2, POLLS_IN_COMPANY = 8 };

static CACHE_ALIGNED struct {
    struct spinlock lock;
    _Atomic bool any;
    uint32_t made, checked, polls;
    struct guess {
        int fd;
        uint32_t edges, polls;
    } ring[MAX_GUESSES];
} guesses;

int netpoll_init(void)
{
    /* Level-triggered: only setting the next deadline clears it, so a passing poll cannot swallow it. */
    struct epoll_event event = {.events = EPOLLIN, .data.fd = TIMER_EVENT};

    table = memory_map(TABLE_SIZE * sizeof *table);
    if (!table)
        return -ENOMEM;
    if ((epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) < 0 ||
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, timer_fd, &event) < 0)
        return -errno;
    sched.poll_until = GMP_FOREVER;
    return 0;
}

int netpoll_watch_disk(int event_fd)
{
    /* Each signal is an edge, so it is never read. */
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.fd = DISK_EVENT};

    return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, event_fd, &event) < 0 ? -errno : 0;
}

void netpoll_destroy(void)
{
    direct_destroy();
    cleanup_close(&epoll_fd);
    cleanup_close(&timer_fd);
    epoll_fd = timer_fd = -1;
    memory_unmap(TAKE_PTR(table), TABLE_SIZE * sizeof *table);
}

struct fd_state *netpoll_state(int fd)
{
    return &table[(unsigned)fd % TABLE_SIZE];
}

struct fd_ticket netpoll_ticket(int fd, enum direction direction)
{
    const struct fd_state *state = netpoll_state(fd);

    return (struct fd_ticket){.fd = fd,
                              .direction = direction,
                              .closes = load_acquire(&state->closes),
                              .edges = load_acquire(&state->edges[direction])};
}

int netpoll_await(const _Atomic uint32_t *word, uint32_t expected, unsigned how, int64_t deadline)
{
    _Atomic int *count = how == WAIT_DISK ? &disk_waiter_count : &waiter_count;

    atomic_fetch_add_explicit(count, 1, memory_order_relaxed);
    int r = waitq_wait(word, expected, how | WAIT_EXTERNAL, deadline);
    atomic_fetch_sub_explicit(count, 1, memory_order_relaxed);
    return r;
}

FAST_PATH int await_edge(struct fd_ticket *ticket, int64_t deadline)
{
    struct fd_state *state = netpoll_state(ticket->fd);
    int r =
        netpoll_await(&state->edges[ticket->direction], ticket->edges, WAIT_IO | WAIT_CANCELLABLE, deadline);

    ticket->edges = load_acquire(&state->edges[ticket->direction]);
    if (load_acquire(&state->closes) != ticket->closes)
        return -EBADF;
    return r == -EAGAIN ? 0 : r;
}

int netpoll_wait(struct fd_ticket *ticket, int64_t deadline)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data.fd = ticket->fd};

    /* Each time: after a plain close() the number may be another file's, and only the kernel knows. */
    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, ticket->fd, &event) < 0 && errno != EEXIST)
        return -errno;

    int r = await_edge(ticket, deadline);
    return r < 0 ? r : 0;
}

int netpoll_wait_on_guess(struct fd_ticket *ticket, int64_t deadline)
{
    struct m *m = runtime_enter();

    /* With nothing else to run, the next poll would come before any reply could. */
    bool noted = p_backlog(m->p) > 0;
    if (noted) {
        spin_lock(&guesses.lock);
        noted = guesses.made - guesses.checked < MAX_GUESSES;
        if (noted)
            guesses.ring[guesses.made++ % MAX_GUESSES] =
                (struct guess){ticket->fd, ticket->edges, guesses.polls};
        store_relaxed(&guesses.any, true);
        spin_unlock(&guesses.lock);
    }
    runtime_leave(m);
    return noted ? await_edge(ticket, deadline) : GUESS_LAPSED;
}

static void announce(struct fd_state *state, enum direction direction, int token, struct glist *gs)
{
    atomic_fetch_add(&state->edges[direction], 1);
    waitq_collect(&state->edges[direction], SIZE_MAX, token, gs);
}

static void announce_edge(struct fd_state *state, enum direction direction, struct glist *gs)
{
    announce(state, direction, 0, gs);
}

/* Wakes the readers whose guesses are old, or all of them, if no edge has come. */
static void check_guesses(bool all, struct woken *woken)
{
    if (!load_relaxed(&guesses.any))
        return;

    uint32_t lifetime = all ? 0 : load_relaxed(&sched.procs) == 1 ? POLLS_ALONE : POLLS_IN_COMPANY;
    spin_lock(&guesses.lock);
    for (guesses.polls++; guesses.checked != guesses.made; guesses.checked++) {
        struct guess guess = guesses.ring[guesses.checked % MAX_GUESSES];
        struct fd_state *state = netpoll_state(guess.fd);

        if (guesses.polls - guess.polls < lifetime)
            break;
        if (load_relaxed(&state->edges[FOR_READING]) == guess.edges)
            announce(state, FOR_READING, GUESS_LAPSED, &woken->gs);
    }
    store_relaxed(&guesses.any, guesses.checked != guesses.made);
    spin_unlock(&guesses.lock);
}

void netpoll_forget(int fd)
{
    struct fd_state *state = netpoll_state(fd);
    struct m *m = runtime_enter();
    struct glist gs = {0};

    store_relaxed(&state->hint, FD_UNKNOWN);
    store_relaxed(&state->wrote_last, false);
    atomic_fetch_add(&state->closes, 1);
    announce_edge(state, FOR_READING, &gs);
    announce_edge(state, FOR_WRITING, &gs);
    if (gs.head)
        g_ready_all(m, &gs);
    runtime_leave(m);
}

int netpoll_waiter_count(void)
{
    return load_relaxed(&waiter_count);
}

static void poll_events(int timeout, struct woken *woken)
{
    struct epoll_event events[EVENT_BATCH];
    int count;

    do {
        count = epoll_wait(epoll_fd, events, EVENT_BATCH, timeout);
        timeout = 0;
        for (int i = 0; i < count; i++) {
            if (events[i].data.fd == DISK_EVENT)
                direct_collect(woken);
            if (events[i].data.fd < 0)
                continue;
            if (events[i].events & (EPOLLIN | EPOLLRDHUP | EPOLLHUP | EPOLLERR))
                announce_edge(netpoll_state(events[i].data.fd), FOR_READING, &woken->gs);
            if (events[i].events & (EPOLLOUT | EPOLLHUP | EPOLLERR))
                announce_edge(netpoll_state(events[i].data.fd), FOR_WRITING, &woken->gs);
        }
    } while (count == EVENT_BATCH && woken->gs.length < 8 * EVENT_BATCH);
    store_relaxed(&polled_lately, true);
}

void netpoll_check(struct woken *woken)
{
    size_t before = woken->gs.length;

    if (netpoll_waiter_count() + load_relaxed(&disk_waiter_count) > 0 && !load_relaxed(&sched.poller))
        poll_events(0, woken);
    check_guesses(woken->gs.length == before, woken);
}

void netpoll_check_if_neglected(struct woken *woken)
{
    if (!load_relaxed(&polled_lately))
        netpoll_check(woken);
    store_relaxed(&polled_lately, false);
}

void netpoll_block(struct woken *woken)
{
    check_guesses(true, woken);
    poll_events(woken->gs.head ? 0 : -1, woken);
}

void netpoll_set_deadline(int64_t deadline)
{
    struct itimerspec setting = {0};

    /* A timer that has not changed is still pending, or rightly expired. */
    if (deadline == sched.poll_until)
        return;
    if (deadline != GMP_FOREVER)
        setting.it_value = timespec_of(deadline);
    timerfd_settime(timer_fd, TFD_TIMER_ABSTIME, &setting, NULL);
    sched.poll_until = deadline;
}

void netpoll_wake_by(int64_t deadline)
{
    if (load_relaxed(&sched.poller) && deadline < sched.poll_until)
        netpoll_set_deadline(deadline);
}
