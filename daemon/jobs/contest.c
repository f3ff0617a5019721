/* contest.c: work that needs a unique key which someone else's open transaction has used.
 *
 * Whether its job is added depends on how that transaction ends, which may take any time. So the call or
 * result is left out of rounds until then, and holds nothing else up. Keys are tested only in a wary round:
 * one that has just met such a key, or that is given such work again.
 */
#include "daemon/jobs/state.h"

#include <errno.h>
#include <sys/param.h>

#define RETRY_NS (100 * NS_PER_MS)

static int test_keys(struct ledger *ledger, struct job_list jobs, bool *ret_contested)
{
    *ret_contested = false;
    for (size_t i = 0; i < jobs.count; i++)
        if (jobs.items[i]->spec.unique)
            return STORE(ledger, test_keys, jobs.items, jobs.count, ret_contested);
    return 0;
}

int contest_find(struct round *round)
{
    struct jobs_call *call;
    struct ending *ending;

    TAILQ_FOREACH (ending, &round->endings, link)
        if (ending->outcome.kind == OUTCOME_SUCCEEDED)
            TRY(test_keys(&round->ledger, ending->follow_ups, &ending->postponed));
    TAILQ_FOREACH (call, &round->calls, link)
        if (call->type->new_jobs)
            TRY(test_keys(&round->ledger, call->type->new_jobs(call), &call->postponed));
    return 0;
}

/* A lease outlasts any transaction of a daemon that has frozen. */
static bool may_wait(struct jobs *jobs, struct jobs_call *call)
{
    int64_t now = clock_monotonic_ns();

    if (call->postponed_since == 0)
        call->postponed_since = now;
    if (jobs->shutdown.stage == SHUTDOWN_NONE &&
        now - call->postponed_since < jobs->policy->settings.lease_ns)
        return true;
    call->code = error_set(&call->error, -EBUSY, "an open transaction has used the same unique key");
    error_hint(&call->error, "Look in pg_stat_activity for a transaction that has been left open.");
    return false;
}

static void set_calls_aside(struct jobs *jobs, struct call_list *calls)
{
    for (struct jobs_call *call = TAILQ_FIRST(calls), *next; call; call = next) {
        bool waits = call->postponed && call->code == 0 && may_wait(jobs, call);

        next = TAILQ_NEXT(call, link);
        call->postponed = false;
        if (!waits) {
            call->postponed_since = 0;
            continue;
        }
        call->in_round = false;
        TAILQ_REMOVE(calls, call, link);
        TAILQ_INSERT_TAIL(&jobs->contest.calls, call, link);
    }
}

static void set_endings_aside(struct jobs *jobs, struct ending_list *endings)
{
    for (struct ending *ending = TAILQ_FIRST(endings), *next; ending; ending = next) {
        next = TAILQ_NEXT(ending, link);
        if (!ending->postponed)
            continue;
        ending->postponed = false;
        TAILQ_REMOVE(endings, ending, link);
        TAILQ_INSERT_TAIL(&jobs->contest.endings, ending, link);
    }
}

void contest_set_aside(struct jobs *jobs, struct round *round)
{
    if (!round->wary)
        return;
    round->wary = false;
    set_calls_aside(jobs, &round->calls);
    set_endings_aside(jobs, &round->endings);
    /* However much waits, testing it again takes a small part of the store's time. */
    if (!TAILQ_EMPTY(&jobs->contest.calls) || !TAILQ_EMPTY(&jobs->contest.endings))
        jobs_arm(jobs, &jobs->contest.timer, MAX(RETRY_NS, 2 * (clock_monotonic_ns() - jobs->launched_at)));
}

void contest_resume(struct jobs *jobs)
{
    struct contest *contest = &jobs->contest;

    contest->resumed |= !TAILQ_EMPTY(&contest->calls) || !TAILQ_EMPTY(&contest->endings);
    TAILQ_CONCAT(&jobs->calls, &contest->calls, link);
    TAILQ_CONCAT(&jobs->ended, &contest->endings, link);
    ev_timer_stop(jobs->loop, &contest->timer);
}

static void on_retry(struct ev_loop *loop, ev_timer *timer, int events)
{
    (void)loop, (void)events;
    contest_resume(timer->data);
    jobs_look(timer->data);
}

void contest_init(struct jobs *jobs)
{
    TAILQ_INIT(&jobs->contest.calls);
    TAILQ_INIT(&jobs->contest.endings);
    jobs_init_timer(jobs, &jobs->contest.timer, on_retry);
}
