/* rota.h: whose turn it is among queues that run equally many jobs for their weights, as all do that run
 * none.
 *
 * Each waiting queue has a place in line. Starting jobs moves it back, less far the heavier it is, and a
 * queue that begins to wait joins as if it had just started one. Each daemon keeps its own line, in memory.
 */
#pragma once

#include "daemon/store/store.h"

/* Starts zeroed. */
struct rota {
    struct buffer waiting; /* struct rota_entry, in strcmp() order */
    double front;          /* the furthest place that has been served */
};

/* The lowest place goes first. */
double rota_place(const struct rota *rota, const char *queue, int64_t weight);
/* Returns the new place of a queue that has started `jobs`. */
double rota_move_back(struct rota *rota, double place, int64_t jobs, int64_t weight);

/* The line is written anew after each claim, in strcmp() order. Without memory, a queue joins again. */
void rota_clear(struct rota *rota);
void rota_add(struct rota *rota, const char *queue, double place);
