#include "daemon/control/submission.h"

#include "base/cleanup.h"
#include "base/protocol.h"
#include "daemon/control/job_call.h"

#include <string.h>

static const double MAX_CPUS = 100000;

static struct bytes contents(const struct buffer *buffer)
{
    return (struct bytes){buffer->data, buffer->size};
}

static void read_bytes(struct submission *submission, struct fields *fields)
{
    const json_t *directory = field_value(fields, "cwd");

    field_words(fields, "args", field_value(fields, "args"), &submission->args);
    field_words(fields, "env", field_value(fields, "env"), &submission->env);
    field_bytes(fields, "stdin", field_value(fields, "stdin"), &submission->input);
    if (directory)
        field_word(fields, "cwd", directory, &submission->directory);
    submission->spec.args = contents(&submission->args);
    submission->spec.env = contents(&submission->env);
    submission->spec.input = contents(&submission->input);
    submission->spec.directory = submission->directory.data;
}

void submission_read(struct submission *submission, struct fields *fields, uid_t submitter)
{
    struct job_spec *spec = &submission->spec;

    spec->type = field_name(fields, "type");
    if (!spec->type)
        field_reject(fields, "type", "given");
    spec->queue = field_name(fields, "queue");
    spec->batch = field_name(fields, "batch");
    spec->unique = field_name(fields, "unique");
    spec->after = submission->after = field_ids(fields, "after", &spec->after_count);
    spec->priority = (int32_t)field_integer(fields, "priority", INT32_MIN, INT32_MAX);
    spec->max_attempts = (int32_t)field_integer(fields, "attempts", 1, JOBS_MAX_ATTEMPTS);
    spec->timeout_ns = field_duration(fields, "timeout");
    spec->delay_ns = field_duration(fields, "delay");
    spec->millicpus = (int32_t)(field_number(fields, "cpus", 0.001, MAX_CPUS) * 1000 + 0.5);
    spec->memory = field_integer(fields, "memory", 1, INT64_MAX);
    spec->at_most_once = field_flag(fields, "at_most_once");
    spec->submission = field_integer(fields, "submission", 1, INT64_MAX);
    spec->uid = submitter;
    read_bytes(submission, fields);
}

void submission_free(struct submission *submission)
{
    buffer_free(&submission->args);
    buffer_free(&submission->env);
    buffer_free(&submission->directory);
    buffer_free(&submission->input);
    free(submission->after);
}

/* The jobs of one request differ only in their arguments, so what refuses one refuses them all. */
static void on_submitted(void *context, const struct jobs_reply *reply)
{
    struct jobs_reply outcome = *reply;
    struct error error;

    for (size_t i = 0; outcome.code == 0 && i < reply->count; i++) {
        if (reply->receipts[i].error) {
            outcome.code = error_set(&error, -EINVAL, "%s", reply->receipts[i].error);
            outcome.error = &error;
        }
    }
    job_call_reply(context, &outcome);
}

static json_t *render_one(const struct jobs_reply *reply)
{
    return json_pack("{sI sb}", "id", (json_int_t)reply->receipts->id, "existed", reply->receipts->existed);
}

static json_t *render_many(const struct jobs_reply *reply)
{
    json_t *ids = json_array(), *existed = json_array();

    for (size_t i = 0; i < reply->count; i++) {
        protocol_append(&ids, json_integer(reply->receipts[i].id));
        protocol_append(&existed, json_boolean(reply->receipts[i].existed));
    }
    return json_pack("{so so}", "ids", ids, "existed", existed);
}

static void submit(struct control_request *request, struct fields *fields, struct jobs *jobs,
                   const struct job_spec *specs, size_t count)
{
    size_t size = 0;

    for (size_t i = 0; i < count && fields->code == 0; i++) {
        fields->code = jobs_check(jobs, &specs[i], &fields->error);
        size += job_spec_size(&specs[i]);
    }
    if (fields->code == 0 && count > 1 && size > PROTOCOL_MAX_REQUEST_BYTES)
        fields->code = error_set(&fields->error, -E2BIG, "the jobs of one request may hold %d MiB in all",
                                 PROTOCOL_MAX_REQUEST_BYTES >> 20);
    if (fields->code == 0 && !control_check_directory(request, specs->directory))
        return;

    struct job_call *call =
        job_call_new(request, fields, field_value(fields, "each") ? render_many : render_one);
    if (call) {
        control_charge(request, size + count * sizeof(struct job));
        job_call_started(call, jobs_submit(jobs, specs, count, on_submitted, call));
    }
}

static void submit_each(struct control_request *request, struct fields *fields, struct jobs *jobs,
                        const struct job_spec *common, const json_t *each)
{
    size_t count = json_array_size(each);

    if (count == 0 || count > PROTOCOL_MAX_EACH)
        field_reject(fields, "each", "a list of 1 to %d lists of arguments", PROTOCOL_MAX_EACH);
    if (field_value(fields, "args") || common->unique)
        field_reject(fields, "each", "given without \"args\" and \"unique\"");
    if (fields_refused(fields, request))
        return;

    AUTO_BUFFER struct buffer args = {0};
    AUTO_FREE struct job_spec *specs = reallocarray(NULL, count, sizeof *specs);
    if (!specs || !buffer_reserve(&args, 0)) {
        control_reply(request, NULL);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        size_t start = args.size;
        field_words(fields, "each", json_array_get(each, i), &args);
        specs[i] = *common;
        specs[i].args.size = args.size - start;
    }
    for (size_t i = 0, at = 0; i < count; at += specs[i++].args.size)
        specs[i].args.data = args.data + at;
    submit(request, fields, jobs, specs, count);
}

void handle_submit(struct control_request *request, json_t *body, void *jobs)
{
    AUTO(submission_free) struct submission submission = {0};
    struct fields fields = {.body = body};
    const json_t *each = field_value(&fields, "each");

    submission_read(&submission, &fields, control_peer(request)->uid);
    if (each)
        submit_each(request, &fields, jobs, &submission.spec, each);
    else
        submit(request, &fields, jobs, &submission.spec, 1);
}
