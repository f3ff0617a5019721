/* call.c: the life of a call on the loop, and selections of jobs. */
#include "daemon/jobs/state.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* What other daemons do is announced by the store, with this poll behind it. */
#define SHARED_POLL_NS (200 * NS_PER_MS)

/* All that a round has read is in memory at once. */
enum { ROUND_READ_BYTES = 16 << 20 };

void *call_new(struct jobs *jobs, const struct call_type *type, jobs_reply_fn *reply, void *context)
{
    struct jobs_call *call = calloc(1, type->size);
    if (!call)
        return NULL;

    call->type = type;
    call->jobs = jobs;
    call->reply = reply;
    call->context = context;
    if (type->wakes) {
        TAILQ_INSERT_TAIL(&jobs->watchers, call, watch_link);
        if (jobs->store->shared)
            jobs_arm(jobs, &jobs->poll, SHARED_POLL_NS);
    }
    return call;
}

static void call_free(struct jobs_call *call)
{
    if (call->type->wakes)
        TAILQ_REMOVE(&call->jobs->watchers, call, watch_link);
    if (call->type->release)
        call->type->release(call);
    free(call);
}

void *call_discard(struct jobs_call *call)
{
    call_free(call);
    return NULL;
}

struct jobs_call *call_queue(struct jobs_call *call)
{
    call->stale |= call->in_round;
    if (!call->queued && !call->retired) {
        call->queued = true;
        call->code = 0;
        TAILQ_INSERT_TAIL(&call->jobs->calls, call, link);
        jobs_wake(call->jobs);
    }
    return call;
}

void call_retire(struct jobs_call *call)
{
    if (!call->retired && !call->queued) {
        TAILQ_INSERT_TAIL(&call->jobs->retired, call, link);
        jobs_wake(call->jobs);
    }
    call->retired = true;
}

void call_reply(struct jobs_call *call, struct jobs_reply reply)
{
    if (call->code < 0)
        reply = (struct jobs_reply){.code = call->code, .error = &call->error};
    call_retire(call);
    if (call->reply)
        call->reply(call->context, &reply);
}

void call_finish_plainly(struct jobs_call *call)
{
    call_reply(call, (struct jobs_reply){0});
}

bool call_rides_out_failure(const struct jobs_call *call)
{
    return call->jobs->store->shared && call->code < 0 && call->code != -ENOENT && call->code != -ESHUTDOWN;
}

void jobs_abandon(struct jobs_call *call)
{
    call->reply = NULL;
    if (!call->type->writes)
        call_retire(call);
}

void jobs_hold_large_reads(struct jobs *jobs, bool hold)
{
    jobs->large_reads_held = hold;
    jobs_wake(jobs);
}

/* Those left behind stay at the head of the list, so each has its turn. */
void calls_board(struct jobs *jobs)
{
    size_t bytes = jobs->large_reads_held ? ROUND_READ_BYTES : 0;

    for (struct jobs_call *call = TAILQ_FIRST(&jobs->calls), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        if (call->read_bytes > 0 && bytes >= ROUND_READ_BYTES && jobs->shutdown.stage != SHUTDOWN_LAST_ROUND)
            continue;
        bytes += call->read_bytes;
        TAILQ_REMOVE(&jobs->calls, call, link);
        TAILQ_INSERT_TAIL(&jobs->round.calls, call, link);
        call->in_round = true;
    }
}

void calls_finish(struct call_list *calls)
{
    for (struct jobs_call *call; (call = TAILQ_FIRST(calls));) {
        bool stale = call->stale;

        TAILQ_REMOVE(calls, call, link);
        call->queued = call->in_round = call->stale = false;
        if (call->retired) {
            TAILQ_INSERT_TAIL(&call->jobs->retired, call, link);
            continue;
        }
        call->type->finish(call);
        if (stale)
            call_queue(call);
    }
}

/* Those in the round itself looked after its commit, and have missed nothing. */
void calls_wake_watchers(struct jobs *jobs, const struct round *round)
{
    struct jobs_call *call;

    TAILQ_FOREACH (call, &jobs->watchers, watch_link)
        if (!call->retired && !call->queued && call->type->wakes(call, round))
            call_queue(call);
}

void calls_poll_watchers(struct jobs *jobs)
{
    struct jobs_call *call;

    TAILQ_FOREACH (call, &jobs->watchers, watch_link)
        if (!call->retired && call->type->wakes(call, NULL))
            call_queue(call);
}

static void on_poll(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct jobs *jobs = timer->data;

    (void)loop, (void)events;
    calls_poll_watchers(jobs);
    if (!TAILQ_EMPTY(&jobs->watchers))
        jobs_arm(jobs, timer, SHARED_POLL_NS);
}

void calls_init(struct jobs *jobs)
{
    TAILQ_INIT(&jobs->calls);
    TAILQ_INIT(&jobs->watchers);
    TAILQ_INIT(&jobs->retired);
    TAILQ_INIT(&jobs->round.calls);
    jobs_init_timer(jobs, &jobs->poll, on_poll);
}

/* No round is under way. */
void calls_end_watchers(struct jobs *jobs)
{
    struct jobs_call *call;

    TAILQ_FOREACH (call, &jobs->watchers, watch_link) {
        if (call->retired)
            continue;
        call->code = error_set(&call->error, -ESHUTDOWN, "the daemon is shutting down");
        error_hint(&call->error, "Unfinished jobs are kept, and run when it is back.");
        call->type->finish(call);
    }
}

static void free_calls(struct call_list *calls)
{
    for (struct jobs_call *call = TAILQ_FIRST(calls), *next; call; call = next) {
        next = TAILQ_NEXT(call, link);
        call_free(call);
    }
    TAILQ_INIT(calls);
}

void calls_free_retired(struct jobs *jobs)
{
    free_calls(&jobs->retired);
}

void calls_free_all(struct jobs *jobs)
{
    struct jobs_call *call;

    TAILQ_FOREACH (call, &jobs->watchers, watch_link)
        call_retire(call);
    free_calls(&jobs->calls);
    free_calls(&jobs->round.calls);
    free_calls(&jobs->retired);
}

bool selection_copy(struct selection *copy, const struct jobs_selection *selection)
{
    if (selection->id_count == 0)
        return call_copy_string(&copy->batch, selection->batch);
    copy->ids = reallocarray(NULL, selection->id_count, sizeof(int64_t));
    if (!copy->ids)
        return false;
    memcpy(copy->ids, selection->ids, selection->id_count * sizeof(int64_t));
    copy->id_count = job_ids_normalize(copy->ids, selection->id_count);
    return true;
}

bool call_copy_string(char **copy, const char *string)
{
    *copy = string ? strdup(string) : NULL;
    return *copy || !string;
}

void selection_free(struct selection *selection)
{
    free(selection->ids);
    free(selection->batch);
}

int call_refuse_unknown_job(struct jobs_call *call, int64_t id)
{
    call->code = error_set(&call->error, -ENOENT, "there is no job %" PRId64, id);
    return 0;
}

int call_refuse_unknown_batch(struct jobs_call *call, const char *batch)
{
    call->code = error_set(&call->error, -ENOENT, "there is no job in batch \"%s\"", batch);
    return 0;
}

int call_load(struct ledger *ledger, struct jobs_call *call, const int64_t *ids, size_t count,
              struct job_list *jobs)
{
    TRY(STORE(ledger, load, ids, count, false, jobs));
    for (size_t i = 0; i < count; i++)
        if (i == jobs->count || jobs->items[i]->id != ids[i])
            return call_refuse_unknown_job(call, ids[i]);
    return 0;
}

static int count_all(struct ledger *ledger, struct job_counts *ret_counts)
{
    struct store_survey survey = {0};
    int r = STORE(ledger, survey, &survey);

    *ret_counts = survey_total(&survey);
    store_survey_free(&survey);
    return r;
}

int selection_count(struct ledger *ledger, struct jobs_call *call, const struct selection *selection,
                    struct job_counts *ret_counts)
{
    if (selection->batch) {
        TRY(STORE(ledger, counts, STORE_BATCH, selection->batch, ret_counts));
        return job_counts_total(ret_counts) > 0 ? 0 : call_refuse_unknown_batch(call, selection->batch);
    }
    if (selection->id_count == 0)
        return count_all(ledger, ret_counts);

    *ret_counts = (struct job_counts){0};
    for (size_t first = 0; first < selection->id_count && call->code == 0; first += LEDGER_CHUNK) {
        AUTO_JOB_LIST struct job_list jobs = {0};

        TRY(call_load(ledger, call, selection->ids + first, MIN(selection->id_count - first, LEDGER_CHUNK),
                      &jobs));
        for (size_t i = 0; i < jobs.count; i++)
            ret_counts->phase[jobs.items[i]->status.phase]++;
    }
    return 0;
}
