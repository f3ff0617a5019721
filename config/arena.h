/* arena.h: allocations that are all freed together. Each call returns NULL without memory. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *blocks;
};

void *arena_alloc(struct arena *arena, size_t count, size_t size); /* zeroed */
char *arena_printf(struct arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Returns `items`, or a larger copy, with room for one more than `count`. Only for arrays that it made. */
void *arena_grow(struct arena *arena, void *items, size_t count, size_t size);

void arena_free(struct arena *arena);
