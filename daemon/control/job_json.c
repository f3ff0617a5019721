#include "daemon/control/job_json.h"

#include "base/clock.h"
#include "base/protocol.h"

#include <string.h>

json_t *seconds_json(int64_t ns)
{
    return json_real(clock_seconds(ns));
}

json_t *optional_seconds_json(int64_t ns)
{
    return ns ? seconds_json(ns) : json_null();
}

json_t *words_json(struct bytes words)
{
    json_t *list = json_array();

    for (size_t at = 0; at < words.size; at += strlen(words.data + at) + 1)
        protocol_append(&list, protocol_text(words.data + at));
    return list;
}

json_t *counts_json(const struct job_counts *counts)
{
    json_t *object = json_object();

    for (int state = 0; state < JOB_STATES; state++)
        protocol_set(&object, job_state_name(state), json_integer(job_counts_state(counts, state)));
    return object;
}

static json_t *optional_integer(int64_t value, int64_t none)
{
    return value == none ? json_null() : json_integer(value);
}

static void add_spec(json_t **object, const struct job_spec *spec)
{
    json_t *after = json_array();

    for (size_t i = 0; i < spec->after_count; i++)
        protocol_append(&after, json_integer(spec->after[i]));
    protocol_set(object, "priority", json_integer(spec->priority));
    protocol_set(object, "max_attempts", json_integer(spec->max_attempts));
    protocol_set(object, "timeout", optional_seconds_json(spec->timeout_ns));
    protocol_set(object, "after", after);
    protocol_set(object, "unique", protocol_text(spec->unique));
    protocol_set(object, "at_most_once", json_boolean(spec->at_most_once));
    protocol_set(object, "cpus", spec->millicpus ? json_real(spec->millicpus / 1000.0) : json_null());
    protocol_set(object, "memory", optional_integer(spec->memory, 0));
    protocol_set(object, "env", words_json(spec->env));
    protocol_set(object, "cwd", protocol_text(spec->directory));
    protocol_set(object, "uid", json_integer(spec->uid));
}

static void add_history(json_t **object, const struct job *job)
{
    const struct job_status *status = &job->status;

    protocol_set(object, "submitted_at", optional_seconds_json(job->submitted_at));
    protocol_set(object, "due_at",
                 optional_seconds_json(status->phase == PHASE_DELAYED ? status->due_at : 0));
    protocol_set(object, "node", optional_integer(status->node, 0));
    protocol_set(object, "cpu_time", seconds_json(status->cpu_ns));
    protocol_set(object, "peak_memory", optional_integer(status->peak_memory, 0));
    protocol_set(object, "output_size", json_integer(status->output_size));
    protocol_set(object, "output_dropped", json_integer(status->output_dropped));
}

json_t *brief_job_json(const struct job *job)
{
    json_t *object = json_object();

    protocol_set(&object, "id", json_integer(job->id));
    protocol_set(&object, "type", protocol_text(job->spec.type));
    protocol_set(&object, "args", words_json(job->spec.args));
    protocol_set(&object, "state", json_string(job_state_name(job_state(job))));
    protocol_set(&object, "exit_code", optional_integer(job->status.exit_code, JOB_NO_EXIT_CODE));
    protocol_set(&object, "queue", protocol_text(job->spec.queue));
    protocol_set(&object, "batch", protocol_text(job->spec.batch));
    protocol_set(&object, "started_at", optional_seconds_json(job->status.started_at));
    protocol_set(&object, "finished_at", optional_seconds_json(job->status.finished_at));
    return object;
}

json_t *job_json(const struct job *job)
{
    json_t *object = brief_job_json(job);

    protocol_set(&object, "attempts", json_integer(job->status.attempts));
    protocol_set(&object, "error", protocol_message(job->error));
    add_spec(&object, &job->spec);
    add_history(&object, job);
    return object;
}
