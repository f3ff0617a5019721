/* wait.c: waiting for jobs to finish, or for this daemon to run out of them.
 *
 * A wait looks at the store, and then sleeps until a round gives it reason to look again: for ids, the end
 * of the first unfinished one; for a batch or all, as many ends as there were jobs left.
 */
#include "daemon/jobs/state.h"

#include "base/cleanup.h"

#include <string.h>
#include <sys/param.h>

enum { MAX_REPORTED = 100, WINDOW = 512 };
#define PROGRESS_INTERVAL_NS (100 * NS_PER_MS)

struct wait {
    struct jobs_call call;
    struct selection selection;
    size_t first_pending; /* of selection.ids; the finished ones are gone from it */
    bool looked;          /* at every id, once */
    struct job_counts counts;
    struct job_list unsuccessful;
    bool more;

    int64_t ends_needed;
    jobs_reply_fn *progress;
    struct job_counts reported;
    ev_timer progress_timer;
};

static size_t pending_ids(const struct wait *wait)
{
    return wait->selection.id_count - wait->first_pending;
}

/* Looks at `count` pending ids from `first`, and zeroes those of finished jobs. */
static int strike_finished(struct ledger *ledger, struct wait *wait, size_t first, size_t count)
{
    int64_t *ids = wait->selection.ids + first;
    AUTO_JOB_LIST struct job_list jobs = {0};

    TRY(call_load(ledger, &wait->call, ids, count, &jobs));
    for (size_t i = 0; i < jobs.count && wait->call.code == 0; i++) {
        enum job_phase phase = jobs.items[i]->status.phase;

        if (!job_phase_is_final(phase))
            continue;
        ids[i] = 0;
        wait->counts.phase[phase]++;
        if (phase != PHASE_SUCCEEDED && wait->unsuccessful.count < MAX_REPORTED &&
            job_list_add(&wait->unsuccessful, jobs.items[i]) == 0)
            jobs.items[i] = NULL;
    }
    return 0;
}

static int look_at_ids(struct ledger *ledger, struct wait *wait)
{
    int64_t *ids = wait->selection.ids;
    size_t start = wait->first_pending, end = wait->selection.id_count;
    int r = 0;

    if (wait->looked)
        end = MIN(end, start + WINDOW);
    for (size_t first = start; first < end && r == 0 && wait->call.code == 0; first += WINDOW)
        r = strike_finished(ledger, wait, first, MIN(end - first, WINDOW));
    wait->looked |= r == 0;

    wait->first_pending = end;
    for (size_t i = end; i-- > start;)
        if (ids[i] != 0)
            ids[--wait->first_pending] = ids[i];
    wait->more = wait->first_pending == end;
    wait->counts.phase[PHASE_READY] = (int64_t)pending_ids(wait);
    return r;
}

static int perform_wait(struct ledger *ledger, struct jobs_call *call)
{
    struct wait *wait = (struct wait *)call;

    if (wait->selection.id_count > 0)
        return look_at_ids(ledger, wait);
    return selection_count(ledger, call, &wait->selection, &wait->counts);
}

static void report_progress(struct wait *wait)
{
    struct jobs_reply reply = {.counts = wait->counts};

    if (!wait->progress || ev_is_active(&wait->progress_timer))
        return;
    jobs_arm(wait->call.jobs, &wait->progress_timer, PROGRESS_INTERVAL_NS);
    if (wait->selection.id_count == 0)
        dispatch_correct_counts(wait->call.jobs, NULL, wait->selection.batch, &reply.counts);
    if (memcmp(&reply.counts, &wait->reported, sizeof(reply.counts)) != 0) {
        wait->reported = reply.counts;
        wait->progress(wait->call.context, &reply);
    }
}

static void finish_wait(struct jobs_call *call)
{
    struct wait *wait = (struct wait *)call;

    if (call_rides_out_failure(call))
        return;
    wait->ends_needed = job_counts_unfinished(&wait->counts);
    if (call->code < 0 || wait->ends_needed == 0) {
        call_reply(call, (struct jobs_reply){.counts = wait->counts,
                                             .jobs = wait->unsuccessful.items,
                                             .count = wait->unsuccessful.count});
        return;
    }
    if (wait->more)
        call_queue(call);
    report_progress(wait);
}

static bool wakes_wait(struct jobs_call *call, const struct round *round)
{
    struct wait *wait = (struct wait *)call;

    if (!round)
        return true;
    if (wait->selection.id_count > 0)
        return round_finished(round, wait->selection.ids[wait->first_pending]);
    wait->ends_needed -= (int64_t)ITEM_COUNT(round->ledger.finishes, struct finish);
    return wait->ends_needed <= 0;
}

static void on_progress_timer(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    call_queue(timer->data);
}

static void release_wait(struct jobs_call *call)
{
    struct wait *wait = (struct wait *)call;

    ev_timer_stop(call->jobs->loop, &wait->progress_timer);
    selection_free(&wait->selection);
    job_list_free(&wait->unsuccessful);
}

struct jobs_call *jobs_wait(struct jobs *jobs, const struct jobs_selection *selection,
                            jobs_reply_fn *progress, jobs_reply_fn *reply, void *context)
{
    static const struct call_type type = {
        .size = sizeof(struct wait),
        .perform = perform_wait,
        .finish = finish_wait,
        .wakes = wakes_wait,
        .release = release_wait,
    };
    struct wait *wait = call_new(jobs, &type, reply, context);
    if (!wait)
        return NULL;

    wait->progress = progress;
    ev_init(&wait->progress_timer, on_progress_timer);
    wait->progress_timer.data = wait;
    return selection_copy(&wait->selection, selection) ? call_queue(&wait->call) : call_discard(&wait->call);
}

static bool wakes_drain(struct jobs_call *call, const struct round *round)
{
    (void)round;
    return call->jobs->unsettled == 0 || !call->jobs->draining;
}

static void finish_drain(struct jobs_call *call)
{
    if (call->jobs->unsettled == 0)
        call->code = 0;
    else if (call->code == 0 && !call->jobs->draining)
        call->code = error_set(&call->error, -ECANCELED, "the daemon was resumed before it had drained");
    else if (call->code == 0)
        return;
    call_finish_plainly(call);
}

struct jobs_call *jobs_drain(struct jobs *jobs, jobs_reply_fn *reply, void *context)
{
    static const struct call_type type = {
        .size = sizeof(struct jobs_call),
        .finish = finish_drain,
        .wakes = wakes_drain,
    };
    struct jobs_call *call = call_new(jobs, &type, reply, context);
    if (!call)
        return NULL;

    jobs->draining = true;
    jobs->heartbeat = jobs->store->shared;
    jobs_look(jobs);
    return call_queue(call);
}
