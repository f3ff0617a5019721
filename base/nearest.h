/* nearest.h: finds the name that a mistyped word was meant to be. */
#pragma once

#include <stddef.h>

/* Set `typed`, offer every valid name, then read `best`. */
struct nearest {
    const char *typed;
    const char *best; /* NULL while no name is close enough to suggest */
    size_t distance;
};

void nearest_offer(struct nearest *search, const char *name);
