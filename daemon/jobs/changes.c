/* changes.c: cancel, retry, prune and pause.
 *
 * A change to many jobs takes a chunk of them in each round, so that other work goes on meanwhile.
 */
#include "daemon/jobs/state.h"

#include "base/cleanup.h"

#include <sys/param.h>

struct progress {
    size_t ids_done;
    int64_t last_id; /* of a batch, or of all jobs */
    bool checked, more;
    int64_t changed;
    struct error refusal;
};

struct change {
    struct jobs_call call;
    struct selection selection;
    struct progress now, committed; /* a transaction may be tried again */

    int64_t age_ns, until; /* prune */
    char *queue;           /* pause */
    bool paused;
};

/* Locks the next chunk. Jobs named by id are given whatever their phase, so that a refusal can say why. */
static int lock_next(struct ledger *ledger, struct change *change, unsigned phases, struct job_list *jobs)
{
    const struct selection *selection = &change->selection;
    struct job_counts counts;

    change->now = change->committed;
    if (!change->now.checked) {
        change->now.checked = true;
        TRY(ledger_flush(ledger));
        TRY(selection_count(ledger, &change->call, selection, &counts));
        if (change->call.code < 0)
            return 0;
    }
    if (selection->id_count > 0) {
        const int64_t *ids = selection->ids + change->now.ids_done;
        size_t count = MIN(selection->id_count - change->now.ids_done, LEDGER_CHUNK);

        change->now.ids_done += count;
        change->now.more = change->now.ids_done < selection->id_count;
        return STORE(ledger, load, ids, count, true, jobs);
    }

    struct store_filter filter = {
        .phases = phases,
        .batch = selection->batch,
        .after_id = change->now.last_id,
        .limit = LEDGER_CHUNK,
        .lock = true,
    };
    TRY(STORE(ledger, list, &filter, jobs));
    change->now.more = jobs->more;
    if (jobs->count > 0)
        change->now.last_id = jobs->items[jobs->count - 1]->id;
    return 0;
}

static int perform_cancel(struct ledger *ledger, struct jobs_call *call)
{
    struct change *change = (struct change *)call;
    AUTO_JOB_LIST struct job_list jobs = {0};
    AUTO_JOB_REFS struct job_list cancelled = {0};

    TRY(lock_next(ledger, change, (1u << PHASE_SUCCEEDED) - 2, &jobs));
    for (size_t i = 0; i < jobs.count; i++) {
        struct job *job = jobs.items[i];

        if (!machine_cancel(job, ledger->now))
            continue;
        if (job_list_add(&cancelled, job) < 0)
            return ledger_out_of_memory(ledger);
        if (job->status.cancelling)
            buffer_append(&ledger->cancelling, &job->id, sizeof(job->id));
    }
    change->now.changed += (int64_t)cancelled.count;
    return ledger_save(ledger, cancelled.items, cancelled.count, NULL);
}

static int perform_retry(struct ledger *ledger, struct jobs_call *call)
{
    struct change *change = (struct change *)call;
    AUTO_JOB_LIST struct job_list jobs = {0};

    TRY(lock_next(ledger, change, 1u << PHASE_FAILED | 1u << PHASE_CANCELLED, &jobs));
    return ledger_retry(ledger, &jobs, &change->now.changed, &change->now.refusal);
}

static int perform_prune(struct ledger *ledger, struct jobs_call *call)
{
    struct change *change = (struct change *)call;

    change->now = change->committed;
    if (change->until == 0)
        change->until = change->age_ns > 0 ? ledger->now - change->age_ns : ledger->now;
    return upkeep_prune(ledger, change->until, &change->now.changed, &change->now.more);
}

static int perform_pause(struct ledger *ledger, struct jobs_call *call)
{
    struct change *change = (struct change *)call;

    call->code = jobs_check_name("queue name", change->queue, &call->error);
    return call->code < 0 ? 0 : STORE(ledger, pause, change->queue, change->paused);
}

static void finish_change(struct jobs_call *call)
{
    struct change *change = (struct change *)call;
    const char *refusal = change->now.refusal.message;

    change->committed = change->now;
    if (call->code == 0 && change->now.more)
        call_queue(call);
    else
        call_reply(call,
                   (struct jobs_reply){.changed = change->now.changed, .text = refusal[0] ? refusal : NULL});
}

static void release_change(struct jobs_call *call)
{
    selection_free(&((struct change *)call)->selection);
    free(((struct change *)call)->queue);
}

#define CHANGE_TYPE(step)                                                                          \
    {                                                                                              \
        .size = sizeof(struct change), .writes = true, .perform = (step), .finish = finish_change, \
        .release = release_change                                                                  \
    }

static struct jobs_call *change_selection(struct jobs *jobs, const struct call_type *type,
                                          const struct jobs_selection *selection, jobs_reply_fn *reply,
                                          void *context)
{
    struct change *change = call_new(jobs, type, reply, context);
    if (!change)
        return NULL;

    jobs->release_held = true;
    return selection_copy(&change->selection, selection) ? call_queue(&change->call)
                                                         : call_discard(&change->call);
}

struct jobs_call *jobs_cancel(struct jobs *jobs, const struct jobs_selection *selection, jobs_reply_fn *reply,
                              void *context)
{
    static const struct call_type type = CHANGE_TYPE(perform_cancel);

    return change_selection(jobs, &type, selection, reply, context);
}

struct jobs_call *jobs_retry(struct jobs *jobs, const struct jobs_selection *selection, jobs_reply_fn *reply,
                             void *context)
{
    static const struct call_type type = CHANGE_TYPE(perform_retry);

    return change_selection(jobs, &type, selection, reply, context);
}

struct jobs_call *jobs_prune(struct jobs *jobs, int64_t age_ns, jobs_reply_fn *reply, void *context)
{
    static const struct call_type type = CHANGE_TYPE(perform_prune);
    struct change *change = call_new(jobs, &type, reply, context);
    if (!change)
        return NULL;

    change->age_ns = age_ns;
    return call_queue(&change->call);
}

struct jobs_call *jobs_pause(struct jobs *jobs, const char *queue, bool paused, jobs_reply_fn *reply,
                             void *context)
{
    static const struct call_type type = CHANGE_TYPE(perform_pause);
    struct change *change = call_new(jobs, &type, reply, context);
    if (!change)
        return NULL;

    if (!call_copy_string(&change->queue, queue))
        return call_discard(&change->call);
    change->paused = paused;
    jobs->release_held |= paused;
    if (!paused && !queue)
        jobs->draining = false;
    return call_queue(&change->call);
}
