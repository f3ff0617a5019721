/* timer.c: a 4-ary heap. Timers live on their goroutines' stacks, a cache and TLB miss apiece, so the heap
 * moves only small entries and keeps their positions in a dense table of slots. Slot 0 is not used. */
#include "sched/timer.h"

#include <errno.h>
#include <string.h>

enum { ARITY = 4, FIRST_CAPACITY = 256 };

struct timer_entry {
    int64_t when;
    uint32_t slot;
};

struct timer_slot {
    struct timer *timer;
    uint32_t position; /* in `entries`; of a free slot, the next free one */
};

/* Three unused entries come first, so that each node's children share one cache line. */
static size_t bytes_for(uint32_t capacity)
{
    return (capacity + ARITY) * sizeof(struct timer_entry) + capacity * sizeof(struct timer_slot);
}

static void unmap_arrays(const struct timer_heap *heap)
{
    if (heap->entries)
        memory_unmap(heap->entries - (ARITY - 1), bytes_for(heap->capacity));
}

static int grow(struct timer_heap *heap)
{
    uint32_t capacity = heap->capacity ? heap->capacity * 4 : FIRST_CAPACITY;
    struct timer_entry *memory = capacity ? memory_map(bytes_for(capacity)) : NULL;

    if (!memory)
        return -ENOMEM;

    struct timer_entry *entries = memory + ARITY - 1;
    struct timer_slot *slots = (struct timer_slot *)(memory + ARITY + capacity);
    if (heap->entries) {
        memcpy(entries, heap->entries, load_relaxed(&heap->count) * sizeof *entries);
        memcpy(slots, heap->slots, heap->capacity * sizeof *slots);
    }
    unmap_arrays(heap);
    heap->entries = entries;
    heap->slots = slots;
    heap->capacity = capacity;
    return 0;
}

static void place(struct timer_heap *heap, uint32_t position, struct timer_entry entry)
{
    heap->entries[position] = entry;
    heap->slots[entry.slot].position = position;
}

static void rise(struct timer_heap *heap, uint32_t hole, struct timer_entry entry)
{
    while (hole > 0 && heap->entries[(hole - 1) / ARITY].when > entry.when) {
        place(heap, hole, heap->entries[(hole - 1) / ARITY]);
        hole = (hole - 1) / ARITY;
    }
    place(heap, hole, entry);
}

/* Moves a hole down to a leaf, along the earliest children; the choices compile to no branch. */
static uint32_t sink(struct timer_heap *heap, uint32_t hole, uint32_t count)
{
    const struct timer_entry *entries = heap->entries;

    for (uint32_t first = hole * ARITY + 1; first < count; first = hole * ARITY + 1) {
        uint32_t child = first;

        if (likely(first + ARITY <= count)) {
            uint32_t left = first + (entries[first + 1].when < entries[first].when);
            uint32_t right = first + 2 + (entries[first + 3].when < entries[first + 2].when);

            child = left + (right - left) * (entries[right].when < entries[left].when);
        } else {
            for (uint32_t i = first + 1; i < count; i++)
                child = entries[i].when < entries[child].when ? i : child;
        }
        place(heap, hole, entries[child]);
        hole = child;
    }
    return hole;
}

static void note_count(struct timer_heap *heap, uint32_t count)
{
    store_relaxed(&heap->count, count);
    store_relaxed(&heap->earliest, count ? heap->entries[0].when : 0);
}

/* There is room. */
static void insert(struct timer_heap *heap, struct timer *timer, int64_t when)
{
    uint32_t count = load_relaxed(&heap->count);
    uint32_t slot = heap->free_slot;

    if (slot)
        heap->free_slot = heap->slots[slot].position;
    else
        slot = ++heap->slots_used;
    heap->slots[slot].timer = timer;
    timer->slot = slot;
    rise(heap, count, (struct timer_entry){.when = when > 0 ? when : 1, .slot = slot});
    note_count(heap, count + 1);
}

static void remove_slot(struct timer_heap *heap, uint32_t slot)
{
    uint32_t count = load_relaxed(&heap->count) - 1;
    uint32_t position = heap->slots[slot].position;

    if (position < count)
        rise(heap, sink(heap, position, count), heap->entries[count]);
    heap->slots[slot].timer->slot = 0;
    heap->slots[slot].position = heap->free_slot;
    heap->free_slot = slot;
    note_count(heap, count);
}

int timer_start(struct timer_heap *heap, struct timer *timer, int64_t when)
{
    spin_lock(&heap->lock);
    int r = load_relaxed(&heap->count) + 1 < heap->capacity ? 0 : grow(heap);
    if (r == 0) {
        timer->heap = heap;
        insert(heap, timer, when);
    }
    spin_unlock(&heap->lock);
    return r;
}

void timer_stop(struct timer *timer)
{
    struct timer_heap *heap = timer->heap;

    if (!heap)
        return;
    spin_lock(&heap->lock);
    if (timer->slot)
        remove_slot(heap, timer->slot);
    spin_unlock(&heap->lock);
}

void timer_heap_fire(struct timer_heap *heap, int64_t now, struct woken *woken)
{
    if (timer_heap_earliest(heap) > now)
        return;
    spin_lock(&heap->lock);
    while (timer_heap_earliest(heap) <= now) {
        struct timer_entry due = heap->entries[0];
        struct timer *timer = heap->slots[due.slot].timer;

        __builtin_prefetch(timer, 1);
        remove_slot(heap, due.slot);

        int64_t again = timer->fire(timer, due.when, now, woken);
        if (again)
            insert(heap, timer, again);
    }
    spin_unlock(&heap->lock);
}

void timer_heap_trim(struct timer_heap *heap)
{
    spin_lock(&heap->lock);
    if (load_relaxed(&heap->count) == 0 && heap->capacity > FIRST_CAPACITY) {
        unmap_arrays(heap);
        heap->entries = NULL;
        heap->capacity = heap->slots_used = heap->free_slot = 0;
    }
    spin_unlock(&heap->lock);
}

void timer_heap_clear(struct timer_heap *heap)
{
    spin_lock(&heap->lock);
    while (load_relaxed(&heap->count) > 0)
        remove_slot(heap, heap->entries[0].slot);
    spin_unlock(&heap->lock);
    timer_heap_trim(heap);
}
