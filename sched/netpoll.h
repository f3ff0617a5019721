/* netpoll.h: edge-triggered epoll, polled by the Ms themselves, and the timer that ends a blocking poll. */
#pragma once

#include "sched/runtime.h"

enum direction { FOR_READING, FOR_WRITING };

/* What a descriptor was when last seen. Plain close() can make it stale, so it only picks the first attempt.
 */
enum fd_hint {
    FD_UNKNOWN,
    FD_SOCKET,
    FD_CACHED_FILE,   /* opened read-only; RWF_NOWAIT may serve it */
    FD_UNCACHED_FILE, /* opened read-only; every read may block */
    FD_WRITABLE_FILE,
    FD_WRITABLE_UNCACHED_FILE,
};

struct fd_state {
    _Atomic uint32_t edges[2]; /* by direction; goroutines wait on these words */
    _Atomic uint32_t closes;
    _Atomic uint8_t hint;
    /* For guessing that a reply has not come yet; see io.c. */
    _Atomic bool wrote_last, replies_are_late;
    _Atomic uint16_t edges_at_read;
};

int netpoll_init(void);
void netpoll_destroy(void);
struct fd_state *netpoll_state(int fd);

/* Take one before each attempt at IO, so that readiness just after a failed attempt is not missed. */
struct fd_ticket {
    int fd;
    enum direction direction;
    uint32_t edges, closes;
};

struct fd_ticket netpoll_ticket(int fd, enum direction direction);
/* Waits, from outside the runtime, until another attempt is worth making, and renews the ticket. -EPERM if
 * the descriptor cannot be polled, as a regular file cannot; -EBADF after gmp_close(). */
int netpoll_wait(struct fd_ticket *ticket, int64_t deadline);
/* The same for a reader that has made no attempt, on a guess that nothing has come; this makes no system
 * call. Returns 1 if the next few polls, or one that finds nothing, bring no news, so that it should try
 * after all. */
int netpoll_wait_on_guess(struct fd_ticket *ticket, int64_t deadline);
/* waitq_wait(), for a word that a poll will change. */
int netpoll_await(const _Atomic uint32_t *word, uint32_t expected, unsigned how, int64_t deadline);
/* Has polls call direct_collect() when the eventfd is signalled. */
int netpoll_watch_disk(int event_fd);
/* Fails the waits on a descriptor that is being closed. */
void netpoll_forget(int fd);
int netpoll_waiter_count(void);

/* Polls without waiting, unless no goroutine waits or an M is blocked in the poll. */
void netpoll_check(struct woken *woken);
/* Like netpoll_check(), but only if nobody has polled since the last call. */
void netpoll_check_if_neglected(struct woken *woken);
/* For sched.poller. */
void netpoll_block(struct woken *woken);

/* These need sched.lock. The second only brings the deadline forward, and only if an M is polling. */
void netpoll_set_deadline(int64_t deadline);
void netpoll_wake_by(int64_t deadline);
