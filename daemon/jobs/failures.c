/* failures.c: the failed and cancelled jobs that nobody has been told of.
 *
 * A job can fail before its submitter begins to wait, so its age cannot tell whether it is news. The store
 * keeps a mark instead: the latest end and the highest id that have been given out. The id covers a clock
 * that was set back, and the time a job that was retried.
 */
#include "daemon/jobs/state.h"

#include "base/cleanup.h"

#include <sys/param.h>

enum { MAX_NAMED = 10 };

static const char TIME_KEY[] = "failures/time", ID_KEY[] = "failures/id";

struct mark {
    int64_t time, id;
};

struct search {
    struct mark told, reached;
    int64_t recent_from;
    struct job_counts counts;
    bool more;
};

struct collection {
    struct jobs_call call;
    int64_t within_ns;
    struct search now, committed; /* a transaction may be tried again */
    struct job_list named;
};

static int read_mark(struct ledger *ledger, struct mark *ret_mark)
{
    TRY(STORE(ledger, lock_value, TIME_KEY, &ret_mark->time));
    return STORE(ledger, lock_value, ID_KEY, &ret_mark->id);
}

static int advance_mark(struct ledger *ledger, const struct mark *reached)
{
    struct mark stored;

    TRY(read_mark(ledger, &stored));
    if (reached->time != stored.time)
        TRY(STORE(ledger, set_value, TIME_KEY, MIN(ledger->now, MAX(reached->time, stored.time))));
    return reached->id > stored.id ? STORE(ledger, set_value, ID_KEY, reached->id) : 0;
}

/* Whoever follows a streamed job is told how it ends, but has left by the time it is retried. */
static bool is_news(const struct search *search, const struct job *job)
{
    if (job->status.due_at >= search->recent_from)
        return true;
    if (job->spec.streamed && job->status.attempts_spent == 0)
        return false;
    return job->status.due_at > search->told.time || job->id > search->told.id;
}

static void note_page(struct collection *collection, struct job_list *page)
{
    struct search *search = &collection->now;

    search->more = page->more;
    for (size_t i = 0; i < page->count; i++) {
        struct job *job = page->items[i];

        search->reached = (struct mark){MAX(search->reached.time, job->status.due_at), job->id};
        if (!is_news(search, job))
            continue;
        search->counts.phase[job->status.phase]++;
        if (collection->named.count < MAX_NAMED && !job_list_find(&collection->named, job->id) &&
            job_list_add(&collection->named, job) == 0)
            page->items[i] = NULL;
    }
}

static int perform_collection(struct ledger *ledger, struct jobs_call *call)
{
    struct collection *collection = (struct collection *)call;
    struct search *search = &collection->now;
    AUTO_JOB_LIST struct job_list page = {0};

    *search = collection->committed;
    if (!search->more) {
        search->recent_from = ledger->now - collection->within_ns;
        TRY(read_mark(ledger, &search->told));
    }

    struct store_filter filter = {
        .phases = 1u << PHASE_FAILED | 1u << PHASE_CANCELLED,
        .after_id = search->reached.id,
        .limit = LEDGER_CHUNK,
    };
    TRY(STORE(ledger, list, &filter, &page));
    note_page(collection, &page);
    return search->more ? 0 : advance_mark(ledger, &search->reached);
}

static void finish_collection(struct jobs_call *call)
{
    struct collection *collection = (struct collection *)call;

    collection->committed = collection->now;
    if (call->code == 0 && collection->now.more)
        call_queue(call);
    else
        call_reply(call, (struct jobs_reply){.counts = collection->now.counts,
                                             .jobs = collection->named.items,
                                             .count = collection->named.count});
}

static void release_collection(struct jobs_call *call)
{
    job_list_free(&((struct collection *)call)->named);
}

struct jobs_call *jobs_collect_failures(struct jobs *jobs, int64_t within_ns, jobs_reply_fn *reply,
                                        void *context)
{
    static const struct call_type type = {
        .size = sizeof(struct collection),
        .writes = true,
        .perform = perform_collection,
        .finish = finish_collection,
        .release = release_collection,
    };
    struct collection *collection = call_new(jobs, &type, reply, context);
    if (!collection)
        return NULL;

    collection->within_ns = within_ns;
    return call_queue(&collection->call);
}
