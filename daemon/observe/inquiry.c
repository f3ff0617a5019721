/* inquiry.c: a worker may be stopped or wedged, so the document is made without one that is late. The
 * inquiry itself stays until every worker has answered or died, so that none is left recording. */
#include "daemon/observe/inquiry.h"

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/clock.h"

#include <string.h>

#define PATIENCE_SECONDS 10
enum { MAX_INQUIRIES = 16 };

enum stage { STAGE_RECORDING, STAGE_GATHERING, STAGE_REPORTING, STAGE_OVER };

struct witness {
    struct inquiry *inquiry;
    pid_t pid;
    bool asked;     /* a reply is outstanding */
    bool recording; /* and has not been told to stop */
    int status;     /* 0 once its answer is in the report */
};

struct inquiry {
    LIST_ENTRY(inquiry) sibling;
    struct inquiries *home;
    struct inquiry_plan plan;
    const struct reporter_events *events;
    void *context;
    enum stage stage;
    ev_timer timer;
    struct reporter reporter;
    size_t witness_count;
    struct witness witnesses[INQUIRY_MAX_WORKERS];
};

static bool any_is_busy(const struct inquiry *inquiry)
{
    for (size_t i = 0; i < inquiry->witness_count; i++)
        if (inquiry->witnesses[i].asked || inquiry->witnesses[i].recording)
            return true;
    return false;
}

/* Replies come from inside the executor, so whatever follows from one waits for the timer. */
static void go_on_after(struct inquiry *inquiry, double seconds)
{
    ev_timer_stop(inquiry->home->loop, &inquiry->timer);
    ev_now_update(inquiry->home->loop);
    ev_timer_set(&inquiry->timer, seconds, 0);
    ev_timer_start(inquiry->home->loop, &inquiry->timer);
}

static void ask(struct witness *witness, const char *name, const void *input, size_t size,
                executor_reply_fn *reply)
{
    int r =
        executor_request(witness->inquiry->home->executor, witness->pid, name, input, size, reply, witness);

    witness->asked = r == 0;
    witness->status = r == 0 ? -ETIMEDOUT : r;
}

static void note_reply(struct inquiry *inquiry)
{
    if (!any_is_busy(inquiry) && inquiry->stage != STAGE_REPORTING)
        go_on_after(inquiry, 0);
}

static void on_gathered(void *context, int status, const void *data, size_t size)
{
    struct witness *witness = context;
    struct inquiry *inquiry = witness->inquiry;

    witness->asked = false;
    if (inquiry->stage == STAGE_GATHERING)
        witness->status = status < 0 ? status : reporter_add(&inquiry->reporter, witness->pid, data, size);
    note_reply(inquiry);
}

static void gather(struct witness *witness)
{
    const struct inquiry_plan *plan = &witness->inquiry->plan;

    witness->recording = false;
    ask(witness, plan->gather, &plan->job, sizeof plan->job, on_gathered);
}

static void on_started(void *context, int status, const void *data, size_t size)
{
    struct witness *witness = context;

    (void)data, (void)size;
    witness->asked = false;
    witness->recording = status == 0;
    if (status < 0)
        witness->status = status;
    else if (witness->inquiry->stage != STAGE_RECORDING)
        gather(witness);
    note_reply(witness->inquiry);
}

static void stop_recording(struct inquiry *inquiry, enum stage next)
{
    inquiry->stage = next;
    for (size_t i = 0; i < inquiry->witness_count; i++)
        if (inquiry->witnesses[i].recording)
            gather(&inquiry->witnesses[i]);
}

void inquiry_abandon(struct inquiry *inquiry)
{
    stop_recording(inquiry, STAGE_OVER);
    reporter_close(&inquiry->reporter);
    go_on_after(inquiry, 0);
}

static void conclude(struct inquiry *inquiry, json_t *facts, const struct error *error)
{
    inquiry_abandon(inquiry);
    inquiry->events->done(inquiry->context, facts, error);
}

static void explain(const struct witness *witness, struct error *error)
{
    const char *noun = witness->inquiry->plan.noun;
    int pid = witness->pid;

    if (witness->status == -ETIMEDOUT) {
        error_set(error, 0, "worker %d did not answer within %d s", pid, PATIENCE_SECONDS);
        error_hint(error, "It may be stopped or wedged; gmpctl status --detail shows its last state.");
    } else if (witness->status == -EPIPE || witness->status == -ESRCH) {
        error_set(error, 0, "worker %d ended before it gave its %s", pid, noun);
    } else if (witness->status == -EBUSY) {
        error_set(error, 0, "worker %d is recording another %s", pid, noun);
    } else if (witness->status == -ENOTSUP) {
        error_set(error, 0, "worker %d cannot be sampled without disturbing its system calls", pid);
        error_hint(error, "Profiles need asynchronous preemption: Linux itself, and no asyncpreemptoff.");
    } else {
        error_set(error, 0, "worker %d gave no %s: %s", pid, noun, strerror(-witness->status));
    }
}

static bool on_output(void *context, const void *data, size_t size)
{
    struct inquiry *inquiry = context;

    return inquiry->events->output(inquiry->context, data, size);
}

static void on_reported(void *context, json_t *facts, const struct error *error)
{
    struct inquiry *inquiry = context;
    AUTO_BUFFER struct buffer summary = {0};
    struct error missing;

    if (!facts) {
        conclude(inquiry, NULL, error);
        return;
    }
    buffer_append_string(&summary, json_string_value(json_object_get(facts, "summary")));
    for (size_t i = 0; i < inquiry->witness_count; i++) {
        if (inquiry->witnesses[i].status < 0) {
            explain(&inquiry->witnesses[i], &missing);
            buffer_printf(&summary, "\nIncomplete: %s.", missing.message);
        }
    }
    if (executor_counters(inquiry->home->executor).commands > 0)
        buffer_append_string(&summary, "\nCommand jobs are not covered: they are processes of their own.");
    json_object_set_new(facts, "summary", json_string(buffer_string(&summary)));
    conclude(inquiry, facts, NULL);
}

static void report(struct inquiry *inquiry)
{
    struct error error;
    size_t answered = 0;

    inquiry->stage = STAGE_REPORTING;
    for (size_t i = 0; i < inquiry->witness_count; i++)
        answered += inquiry->witnesses[i].status == 0;
    if (answered == 0)
        explain(&inquiry->witnesses[0], &error);
    if (answered == 0 ||
        reporter_start(&inquiry->reporter, inquiry->plan.format, inquiry->plan.duration_ns, &error) < 0)
        conclude(inquiry, NULL, &error);
}

static void destroy(struct inquiry *inquiry)
{
    ev_timer_stop(inquiry->home->loop, &inquiry->timer);
    reporter_close(&inquiry->reporter);
    LIST_REMOVE(inquiry, sibling);
    free(inquiry);
}

static void on_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct inquiry *inquiry = timer->data;

    (void)loop, (void)events;
    if (inquiry->stage == STAGE_RECORDING) {
        stop_recording(inquiry, STAGE_GATHERING);
        go_on_after(inquiry, any_is_busy(inquiry) ? PATIENCE_SECONDS : 0);
    } else if (inquiry->stage == STAGE_GATHERING) {
        report(inquiry);
    } else if (inquiry->stage == STAGE_OVER && !any_is_busy(inquiry)) {
        destroy(inquiry);
    }
}

static int check_room(const struct inquiries *inquiries, struct error *error)
{
    const struct inquiry *inquiry;
    int count = 0;

    LIST_FOREACH (inquiry, &inquiries->all, sibling)
        count++;
    return count < MAX_INQUIRIES
               ? 0
               : error_set(error, -EAGAIN, "%d dumps, traces and profiles are under way already", count);
}

static void question_workers(struct inquiry *inquiry, const struct worker_view *workers)
{
    const struct inquiry_plan *plan = &inquiry->plan;

    for (size_t i = 0; i < inquiry->witness_count; i++) {
        struct witness *witness = &inquiry->witnesses[i];

        *witness = (struct witness){.inquiry = inquiry, .pid = workers[i].pid};
        if (plan->start)
            ask(witness, plan->start, &plan->order, sizeof plan->order, on_started);
        else
            gather(witness);
    }
    inquiry->stage = plan->start ? STAGE_RECORDING : STAGE_GATHERING;
    go_on_after(inquiry, plan->start ? clock_seconds(plan->duration_ns) : PATIENCE_SECONDS);
}

int inquiry_begin(struct inquiries *inquiries, const struct inquiry_plan *plan,
                  const struct reporter_events *events, void *context, struct inquiry **ret_inquiry,
                  struct error *error)
{
    static const struct reporter_events own_events = {.output = on_output, .done = on_reported};
    struct worker_view workers[INQUIRY_MAX_WORKERS];
    size_t count = executor_workers(inquiries->executor, workers, INQUIRY_MAX_WORKERS);
    int r = count ? check_room(inquiries, error) : error_set(error, -EAGAIN, "no worker is running just now");

    if (r < 0)
        return r;

    struct inquiry *inquiry = malloc(sizeof *inquiry);
    if (!inquiry)
        return error_set(error, -ENOMEM, "out of memory");
    *inquiry = (struct inquiry){
        .home = inquiries, .plan = *plan, .events = events, .context = context, .witness_count = count};
    ev_init(&inquiry->timer, on_timer);
    inquiry->timer.data = inquiry;
    LIST_INSERT_HEAD(&inquiries->all, inquiry, sibling);

    r = reporter_open(&inquiry->reporter, inquiries->loop, &own_events, inquiry);
    if (r < 0) {
        destroy(inquiry);
        return error_set(error, r, "could not begin the %s: %s", plan->noun, strerror(-r));
    }
    question_workers(inquiry, workers);
    *ret_inquiry = inquiry;
    return 0;
}

void inquiry_resume(struct inquiry *inquiry)
{
    reporter_resume(&inquiry->reporter);
}

void inquiries_free(struct inquiries *inquiries)
{
    for (struct inquiry *inquiry = LIST_FIRST(&inquiries->all), *next; inquiry; inquiry = next) {
        next = LIST_NEXT(inquiry, sibling);
        destroy(inquiry);
    }
}
