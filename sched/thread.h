/* thread.h: the life of an M's thread. */
#pragma once

#include "sched/runtime.h"

/* Idle Ms kept ready, because creating one can wait on a libc lock. */
enum { SPARE_THREADS = 2 };
/* And one more for so many that goroutines keep, because creating one can fail. */
enum { THREADS_PER_SPARE = 4 };

/* Sleeps or polls until the M has a P. False if its thread should exit instead. */
bool thread_await_p(struct m *m);

/* Needs sched.lock. Wakes an idle M to spin on an idle P, or without one to poll. False if there is none. */
bool thread_wake_idle(bool with_p);

/* The rest are for the janitor, and need sched.lock, which they release meanwhile. */
bool thread_is_wanted(void);
int thread_create(void);
void thread_join_exited(void);
/* Once sched.stopping is set. */
void threads_stop(void);

/* Starts a thread with every signal blocked. */
int thread_start_masked(pthread_t *ret_thread, void *(*fn)(void *), void *arg);
