/* why.c: saying in a sentence why a job is or is not running. */
#include "daemon/jobs/state.h"

#include "base/cleanup.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_NAMED_PARENTS = 5 };

struct inquiry {
    struct jobs_call call;
    int64_t id;
    struct job_list found, parents;
};

static int perform_inquiry(struct ledger *ledger, struct jobs_call *call)
{
    struct inquiry *inquiry = (struct inquiry *)call;

    TRY(call_load(ledger, call, &inquiry->id, 1, &inquiry->found));
    if (call->code < 0 || inquiry->found.items[0]->status.phase != PHASE_BLOCKED)
        return 0;

    const struct job_spec *spec = &inquiry->found.items[0]->spec;
    return STORE(ledger, load, spec->after, spec->after_count, false, &inquiry->parents);
}

static void explain_blocked(struct buffer *text, const struct job_list *parents)
{
    size_t count = 0;

    buffer_append_string(text, "It is waiting for the jobs it depends on:");
    for (size_t i = 0; i < parents->count; i++) {
        const struct job *parent = parents->items[i];

        if (!job_phase_is_final(parent->status.phase) && count++ < MAX_NAMED_PARENTS)
            buffer_printf(text, "%s job %" PRId64 " (%s)", count > 1 ? "," : "", parent->id,
                          job_state_name(job_state(parent)));
    }
    if (count > MAX_NAMED_PARENTS)
        buffer_printf(text, " and %zu more", count - MAX_NAMED_PARENTS);
    buffer_append_string(text, ".");
}

static void explain_delayed(struct buffer *text, const struct job *job)
{
    int64_t left = job->status.due_at - clock_wall_ns();
    int used = job->status.attempts - job->status.attempts_spent;
    struct unit_text wait = format_duration(left > 0 ? left : 0);

    if (used == 0)
        buffer_printf(text, "It was submitted with a delay, which ends in %s.", wait.text);
    else
        buffer_printf(text, "Attempt %d of %d failed (%s), and the backoff before the next ends in %s.", used,
                      job->spec.max_attempts, job->error ? job->error : "no message", wait.text);
}

/* Returns whether the daemon or the store holds every job back. */
static bool explain_standstill(struct buffer *text, const struct jobs *jobs)
{
    if (jobs->failures > 0)
        buffer_printf(text, "No start can be recorded: %s.", jobs->failure.message);
    else if (jobs->survey.paused)
        buffer_append_string(text, "All queues are paused; \"gmpctl resume\" starts them again.");
    else if (jobs->shutdown.stage != SHUTDOWN_NONE)
        buffer_append_string(text, "This daemon is shutting down.");
    else if (jobs->draining)
        buffer_append_string(text, "This daemon is draining; \"gmpctl resume\" lets it start jobs again.");
    else if (!jobs->started)
        buffer_append_string(text, "This daemon is still loading its plugins.");
    return text->size > 0;
}

static bool explain_queue(struct buffer *text, const struct jobs *jobs, const struct job *job)
{
    const char *name = job->spec.queue, *type = job->spec.type;
    const struct store_queue *queue = store_survey_queue(&jobs->survey, name);
    const struct queue_settings *limits = policy_queue(jobs->policy, name);

    if (queue && queue->paused)
        buffer_printf(text, "Its queue \"%s\" is paused; \"gmpctl resume\" starts it again.", name);
    else if (!types_contain(&jobs->policy->types, type) && types_contain(&jobs->cluster_types, type))
        buffer_printf(text, "It is waiting for room on another daemon, since this one does not run \"%s\".",
                      type);
    else if (!types_contain(&jobs->policy->types, type))
        buffer_printf(text,
                      type_is_command(type) ? "The configuration does not allow %s jobs."
                                            : "No loaded plugin has the job type \"%s\".",
                      type);
    else if (queue && limits->concurrency > 0 && queue->counts.phase[PHASE_RUNNING] >= limits->concurrency)
        buffer_printf(text, "Its queue \"%s\" is at its concurrency limit of %d.", name, limits->concurrency);
    return text->size > 0;
}

static void explain_capacity(struct buffer *text, struct jobs *jobs, const struct job *job)
{
    const struct capacity *capacity = &jobs->capacity;
    double rate = policy_queue(jobs->policy, job->spec.queue)->rate;

    dispatch_update_capacity(jobs);
    switch (admission_check(capacity, &jobs->running_load, job)) {
    case NO_SLOT:
        buffer_printf(text, "It is waiting for a slot: max_running is %d, and that many jobs are running.",
                      capacity->slots);
        break;
    case NO_CPU:
        buffer_printf(
            text, "It is waiting for CPU: it needs %s, and running commands hold %s of the quota of %s.",
            format_cpus((double)admission_load(capacity, job).millicpus / 1000).text,
            format_cpus((double)jobs->running_load.millicpus / 1000).text, format_cpus(jobs->cpus).text);
        break;
    case NO_MEMORY:
        buffer_printf(text, "It is waiting for memory: another job would come too near the limit of %s.",
                      format_size((uint64_t)capacity->memory_limit).text);
        break;
    case NO_APART_SLOT:
        buffer_append_string(text, "Its process has died more than once, so it runs apart, and other such "
                                   "jobs have the turn.");
        break;
    case ADMITTED:
        if (rate > 0)
            buffer_printf(text, "Its queue \"%s\" has a rate limit of %s.", job->spec.queue,
                          format_rate(rate).text);
        else
            buffer_append_string(text, "It is ready, and starts once the jobs ahead of it have.");
    }
}

static void explain(struct buffer *text, struct jobs *jobs, const struct job *job,
                    const struct job_list *parents)
{
    const char *error = job->error ? job->error : "no message";

    switch (job->status.phase) {
    case PHASE_BLOCKED:
        explain_blocked(text, parents);
        break;
    case PHASE_DELAYED:
        explain_delayed(text, job);
        break;
    case PHASE_RUNNING:
        buffer_printf(text, "It is running%s%s.", job->status.node == jobs->node ? "" : " on another daemon",
                      job->status.cancelling ? ", and has been told to stop" : "");
        break;
    case PHASE_SUCCEEDED:
        buffer_append_string(text, "It has succeeded.");
        break;
    case PHASE_FAILED:
        buffer_printf(text, "It has failed: %s", error);
        break;
    case PHASE_CANCELLED:
        buffer_printf(text, strcmp(error, "cancelled") == 0 ? "It was %s." : "It was cancelled: %s.", error);
        break;
    default:
        if (!explain_standstill(text, jobs) && !explain_queue(text, jobs, job))
            explain_capacity(text, jobs, job);
    }
}

static void finish_inquiry(struct jobs_call *call)
{
    struct inquiry *inquiry = (struct inquiry *)call;
    AUTO_BUFFER struct buffer text = {0};

    if (call->code == 0) {
        dispatch_correct_job(call->jobs, inquiry->found.items[0]);
        explain(&text, call->jobs, inquiry->found.items[0], &inquiry->parents);
    }
    call_reply(call,
               (struct jobs_reply){.jobs = inquiry->found.items, .count = 1, .text = buffer_string(&text)});
}

static void release_inquiry(struct jobs_call *call)
{
    job_list_free(&((struct inquiry *)call)->found);
    job_list_free(&((struct inquiry *)call)->parents);
}

struct jobs_call *jobs_why(struct jobs *jobs, int64_t id, jobs_reply_fn *reply, void *context)
{
    static const struct call_type type = {
        .size = sizeof(struct inquiry),
        .perform = perform_inquiry,
        .finish = finish_inquiry,
        .release = release_inquiry,
    };
    struct inquiry *inquiry = call_new(jobs, &type, reply, context);
    if (!inquiry)
        return NULL;

    inquiry->id = id;
    inquiry->call.read_bytes = STORE_READ_BYTES;
    return call_queue(&inquiry->call);
}
