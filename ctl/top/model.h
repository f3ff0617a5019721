/* model.h: what top knows: the latest status, the rates since the one before, and their history. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

enum { HISTORY = 256 };

struct series {
    double values[HISTORY]; /* newest first */
    int count;
};

struct job_row {
    const json_t *job; /* in `status` */
    double cpus;
};

/* Zero it. */
struct model {
    json_t *status; /* NULL until the first arrives */
    json_t *diagnoses;
    struct series cpus, finished, runnable, memory;
    struct series *procs; /* the share of the time that each P was busy */
    size_t proc_count;
    struct job_row *jobs; /* busiest first */
    size_t job_count;
};

/* Takes a reference to a detailed status. False without memory. */
bool model_update(struct model *model, json_t *status);
void model_free(struct model *model);
