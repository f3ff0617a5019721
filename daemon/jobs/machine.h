/* machine.h: the job state machine. Every change to a job's status is one of these functions.
 *
 *            ┌─▶ blocked ─┐
 *   admit ───┼─▶ delayed ─┼─▶ ready ─▶ running ─▶ succeeded | failed | cancelled
 *            └────────────┘     ▲         │                      │         │
 *                               └─────────┴──── retry ◀──────────┴─────────┘
 *
 * They touch only the record, and take the time as an argument.
 */
#pragma once

#include "daemon/store/job.h"

enum {
    SUSPICIONS_BEFORE_APART = 2,
    MAX_LONE_DEATHS = 3,
    /* A job that takes the whole daemon down is never alone on a busy one, so its reruns need this bound. */
    MAX_SUSPICIONS = 10,
};

enum outcome_kind {
    OUTCOME_SUCCEEDED,
    OUTCOME_FAILED,      /* by its own doing; the only kind that uses an attempt */
    OUTCOME_UNSTARTED,   /* none of its code ran */
    OUTCOME_INTERRUPTED, /* by something known not to be its fault */
    OUTCOME_SUSPECTED,   /* its process died, and it may be why */
};

/* How one start of a job ended. */
struct outcome {
    enum outcome_kind kind;
    int exit_code;
    char *error;       /* NULL if there is nothing to add */
    bool permanent;    /* FAILED: another attempt cannot help */
    bool alone;        /* SUSPECTED: no other job died with it */
    bool by_neighbour; /* INTERRUPTED: another job brought their worker down */
    int64_t held_ns;   /* from its claim to its start */
    int64_t ran_ns;    /* 0 if unknown */
    int64_t cpu_ns, peak_memory, output_size, output_dropped;
};

struct backoff {
    int64_t first_ns, max_ns;
};

/* The jobs in spec.after, as they stand. */
struct parents {
    int32_t unfinished;
    int64_t unsuccessful; /* the id of one that failed or was cancelled, or 0 */
    enum job_phase unsuccessful_phase;
};

void machine_admit(struct job *job, const struct parents *parents, int64_t now);
void machine_parent_finished(struct job *job, int64_t parent, enum job_phase parent_phase, int64_t now);
void machine_become_due(struct job *job);
void machine_start(struct job *job, int64_t node, int64_t now);
void machine_end(struct job *job, const struct outcome *outcome, const struct backoff *backoff, int64_t now);

/* Whether it runs apart as a suspect, and not merely for its own safety. */
static inline bool machine_is_suspect(const struct job *job)
{
    return job->status.suspicions >= SUSPICIONS_BEFORE_APART;
}

/* These two return false, and change nothing, if the job's phase does not allow it. */
bool machine_cancel(struct job *job, int64_t now);
bool machine_retry(struct job *job, const struct parents *parents);
