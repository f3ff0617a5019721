/* job.h: the record of one job, as every store keeps it.
 *
 * Times are nanoseconds since the epoch on the store's clock, and 0 for "never". Arguments, environment,
 * directory and input are arbitrary bytes. Names (type, queue, batch, unique key) are UTF-8.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bytes {
    const char *data;
    size_t size;
};

/* What users see. */
enum job_state { JOB_QUEUED, JOB_RUNNING, JOB_SUCCEEDED, JOB_FAILED, JOB_CANCELLED };
enum { JOB_STATES = JOB_CANCELLED + 1 };

/* What is stored: the state, with "queued" split by what the job waits for. The numbers are on disk. */
enum job_phase {
    PHASE_NONE = 0,
    PHASE_READY = 1,
    PHASE_DELAYED = 2,
    PHASE_BLOCKED = 3,
    PHASE_RUNNING = 4,
    PHASE_SUCCEEDED = 5,
    PHASE_FAILED = 6,
    PHASE_CANCELLED = 7,
};
enum { JOB_PHASES = PHASE_CANCELLED + 1 };

#define JOB_DEFAULT_QUEUE "default"

/* What was asked for; it never changes. Zero and NULL mean the default. */
struct job_spec {
    const char *type;
    struct bytes args;     /* those after the type, each with its NUL: "-d\0a.zst\0" */
    struct bytes env;      /* NAME=VALUE, each with its NUL */
    struct bytes input;    /* standard input */
    const char *directory; /* absolute; "/" by default */
    const char *queue;     /* never NULL in a record */
    const char *batch;
    const char *unique;   /* at most one unfinished job has this key */
    const int64_t *after; /* jobs that must succeed first; ascending and distinct in a record */
    size_t after_count;
    int32_t priority;     /* higher runs first */
    int32_t max_attempts; /* at least 1 in a record */
    int64_t timeout_ns;   /* for each attempt */
    int64_t delay_ns;
    int32_t millicpus; /* commands only; 0 is one CPU with no hard limit */
    int64_t memory;    /* bytes; commands only */
    uint32_t uid;      /* the submitter */
    bool at_most_once;
    bool streamed; /* its submitter watches its output and must get all of it */

    /* With `batch`: a positive number, picked at random, that all jobs of one `submit --each` share. A job
     * is then left out if another submission put an equal one in the batch. Each earlier job stands for one
     * new one, so a line given twice makes two jobs. */
    int64_t submission;
};

enum { JOB_NO_EXIT_CODE = -1 };

/* What has become of it. Only daemon/jobs/machine.c decides these. */
struct job_status {
    enum job_phase phase;
    int32_t attempts;       /* used, the running one included */
    int32_t attempts_spent; /* of those, the ones from before the last `retry` */
    int32_t starts;         /* never falls, so it fences off the result of an earlier start */
    int32_t blockers;       /* jobs in `after` that have not finished */
    int32_t suspicions;     /* unexplained deaths of a process that it ran in */
    int32_t lone_deaths;    /* those that it died alone, once apart */
    int32_t exit_code;      /* of the last attempt, or JOB_NO_EXIT_CODE */
    bool apart;             /* it gets a worker to itself */
    bool cancelling;        /* it is running and has been told to stop */
    int64_t node;           /* the daemon that last started it */
    int64_t due_at;         /* delayed: when it becomes ready; finished: when that was stored; else 0 */
    int64_t started_at;
    int64_t finished_at;
    int64_t cpu_ns; /* this and the next three are of the last attempt */
    int64_t peak_memory;
    int64_t output_size;    /* bytes written to both streams */
    int64_t output_dropped; /* of those, the ones past the cap */
};

struct job {
    int64_t id;
    int64_t submitted_at;
    struct job_spec spec; /* points into this allocation */
    struct job_status status;
    size_t input_size; /* as stored, also in a record that lacks its input */
    char *error;       /* why the last attempt failed, or NULL; arbitrary bytes */

    /* The row as the store has it. An update applies only while these still hold. */
    enum job_phase stored_phase;
    int32_t stored_starts;
};

/* A record in PHASE_NONE with its own copy of `spec`, defaults filled in, where the arguments directly
 * follow the type. NULL without memory. */
struct job *job_new(const struct job_spec *spec);
void job_free(struct job *job);

/* A copy of the whole record but for its input, or NULL. */
struct job *job_copy_without_input(const struct job *job);

/* Makes a new record that of a stored row. */
void job_restore(struct job *job, int64_t id, int64_t submitted_at, const struct job_status *status,
                 const char *error);

/* NULL clears it. Without memory the job is left with no message. */
void job_set_error(struct job *job, const char *message);

/* The bytes that a record of `spec` holds beyond the struct. */
size_t job_spec_size(const struct job_spec *spec);

/* The bytes of a job's arguments, environment and input; or 0 for a small job, which takes little more room
 * than any other. The stores' indexes of large jobs use the same threshold. */
enum { JOB_LARGE_BYTES = 1024 };
int64_t job_bulk(const struct job *job);

/* For qsort() and bsearch() on int64_t, or on structs that start with one. */
int job_ids_compare(const void *left, const void *right);

/* Sorts the ids and drops repeats. Returns how many are left. */
size_t job_ids_normalize(int64_t *ids, size_t count);

enum job_state job_phase_state(enum job_phase phase);
const char *job_state_name(enum job_state state);

static inline enum job_state job_state(const struct job *job)
{
    return job_phase_state(job->status.phase);
}

static inline bool job_phase_is_final(enum job_phase phase)
{
    return phase >= PHASE_SUCCEEDED;
}

struct job_counts {
    int64_t phase[JOB_PHASES];
};

int64_t job_counts_state(const struct job_counts *counts, enum job_state state);
int64_t job_counts_unfinished(const struct job_counts *counts);
int64_t job_counts_total(const struct job_counts *counts);
void job_counts_add(struct job_counts *sum, const struct job_counts *part);

enum job_stream { JOB_STDOUT = 1, JOB_STDERR = 2 };
