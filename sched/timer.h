/* timer.h: the heap of timers that belongs to one P. Any thread may stop a timer or fire those that are due.
 */
#pragma once

#include "sched/os.h"

struct woken;

/* Given as `now` to the timers that are left when the runtime ends. */
#define TIMERS_END (INT64_MAX - 1)

struct timer {
    /* Runs with the heap locked, and only collects whom to wake. Returns when to fire again, or 0. */
    int64_t (*fire)(struct timer *timer, int64_t when, int64_t now, struct woken *woken);
    struct timer_heap *heap; /* where it was last started */
    uint32_t slot;           /* under the heap's lock; 0 once fired or stopped */
};

struct timer_heap {
    struct spinlock lock;
    _Atomic uint32_t count;
    _Atomic int64_t earliest; /* 0 when empty */
    uint32_t capacity, slots_used, free_slot;
    struct timer_entry *entries;
    struct timer_slot *slots;
};

static inline int64_t timer_heap_earliest(const struct timer_heap *heap)
{
    int64_t earliest = load_relaxed(&heap->earliest);

    return earliest ? earliest : INT64_MAX;
}

/* -ENOMEM if the heap cannot grow. */
int timer_start(struct timer_heap *heap, struct timer *timer, int64_t when);
/* On return the timer is not firing and never will. */
void timer_stop(struct timer *timer);
void timer_heap_fire(struct timer_heap *heap, int64_t now, struct woken *woken);
/* Returns the memory of a heap that has emptied. */
void timer_heap_trim(struct timer_heap *heap);
/* Stops every timer. */
void timer_heap_clear(struct timer_heap *heap);
