/* job.c: job records, each one allocation that holds its spec's strings after the struct. */
#include "daemon/store/job.h"

#include <stdlib.h>
#include <string.h>

static size_t string_size(const char *string)
{
    return string ? strlen(string) + 1 : 0;
}

size_t job_spec_size(const struct job_spec *spec)
{
    return spec->after_count * sizeof(int64_t) + string_size(spec->type) + spec->args.size + spec->env.size +
           spec->input.size + string_size(spec->directory) + string_size(spec->queue) +
           string_size(spec->batch) + string_size(spec->unique);
}

static char *place(char **cursor, const void *data, size_t size)
{
    char *start = *cursor;

    if (size > 0)
        *cursor = mempcpy(start, data, size);
    return start;
}

static const char *place_string(char **cursor, const char *string, const char *otherwise)
{
    return string ? place(cursor, string, strlen(string) + 1) : otherwise;
}

int job_ids_compare(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

size_t job_ids_normalize(int64_t *ids, size_t count)
{
    size_t kept = 0;

    if (count > 1)
        qsort(ids, count, sizeof(*ids), job_ids_compare);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || ids[i] != ids[kept - 1])
            ids[kept++] = ids[i];
    return kept;
}

struct job *job_new(const struct job_spec *spec)
{
    struct job *job = malloc(sizeof(*job) + job_spec_size(spec));
    if (!job)
        return NULL;
    *job = (struct job){.spec = *spec, .status.exit_code = JOB_NO_EXIT_CODE, .input_size = spec->input.size};

    struct job_spec *copy = &job->spec;
    char *cursor = (char *)(job + 1);
    int64_t *after = (int64_t *)place(&cursor, spec->after, spec->after_count * sizeof(int64_t));

    copy->after = after;
    copy->after_count = job_ids_normalize(after, spec->after_count);
    copy->type = place_string(&cursor, spec->type, "");
    copy->args.data = place(&cursor, spec->args.data, spec->args.size);
    copy->env.data = place(&cursor, spec->env.data, spec->env.size);
    copy->input.data = place(&cursor, spec->input.data, spec->input.size);
    copy->directory = place_string(&cursor, spec->directory, "/");
    copy->queue = place_string(&cursor, spec->queue, JOB_DEFAULT_QUEUE);
    copy->batch = place_string(&cursor, spec->batch, NULL);
    copy->unique = place_string(&cursor, spec->unique, NULL);
    if (copy->max_attempts < 1)
        copy->max_attempts = 1;
    if (!copy->batch)
        copy->submission = 0;
    return job;
}

struct job *job_copy_without_input(const struct job *job)
{
    struct job_spec spec = job->spec;

    spec.input.size = 0;

    struct job *copy = job_new(&spec);
    if (!copy)
        return NULL;
    spec = copy->spec;
    *copy = *job;
    copy->spec = spec;
    copy->error = NULL;
    job_set_error(copy, job->error);
    return copy;
}

int64_t job_bulk(const struct job *job)
{
    size_t size = job->spec.args.size + job->spec.env.size + job->input_size;

    return size < JOB_LARGE_BYTES ? 0 : (int64_t)size;
}

void job_free(struct job *job)
{
    if (job)
        free(job->error);
    free(job);
}

void job_restore(struct job *job, int64_t id, int64_t submitted_at, const struct job_status *status,
                 const char *error)
{
    job->id = id;
    job->submitted_at = submitted_at;
    job->status = *status;
    job->stored_phase = status->phase;
    job->stored_starts = status->starts;
    job_set_error(job, error);
}

void job_set_error(struct job *job, const char *message)
{
    char *copy = message ? strdup(message) : NULL;

    free(job->error);
    job->error = copy;
}

enum job_state job_phase_state(enum job_phase phase)
{
    switch (phase) {
    case PHASE_RUNNING:
        return JOB_RUNNING;
    case PHASE_SUCCEEDED:
        return JOB_SUCCEEDED;
    case PHASE_FAILED:
        return JOB_FAILED;
    case PHASE_CANCELLED:
        return JOB_CANCELLED;
    default:
        return JOB_QUEUED;
    }
}

const char *job_state_name(enum job_state state)
{
    static const char *const names[JOB_STATES] = {"queued", "running", "succeeded", "failed", "cancelled"};

    return names[state];
}

int64_t job_counts_state(const struct job_counts *counts, enum job_state state)
{
    int64_t sum = 0;

    for (enum job_phase phase = PHASE_READY; phase <= PHASE_CANCELLED; phase++)
        if (job_phase_state(phase) == state)
            sum += counts->phase[phase];
    return sum;
}

int64_t job_counts_unfinished(const struct job_counts *counts)
{
    return job_counts_state(counts, JOB_QUEUED) + counts->phase[PHASE_RUNNING];
}

int64_t job_counts_total(const struct job_counts *counts)
{
    int64_t sum = 0;

    for (int phase = PHASE_READY; phase < JOB_PHASES; phase++)
        sum += counts->phase[phase];
    return sum;
}

void job_counts_add(struct job_counts *sum, const struct job_counts *part)
{
    for (int phase = 0; phase < JOB_PHASES; phase++)
        sum->phase[phase] += part->phase[phase];
}
