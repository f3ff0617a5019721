/* ledger.c: writing jobs together with their counts and dependencies. */
#include "daemon/jobs/ledger.h"

#include "base/cleanup.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

/* How far back to look for a name's tally before starting another, which is merged only by the store. */
enum { TALLY_LOOKBACK = 16 };

void ledger_clear(struct ledger *ledger)
{
    buffer_free(&ledger->tallies);
    buffer_free(&ledger->finishes);
    buffer_free(&ledger->cancelling);
    *ledger = (struct ledger){.store = ledger->store};
}

int ledger_out_of_memory(struct ledger *ledger)
{
    return error_set(&ledger->store->error, -ENOMEM, "out of memory");
}

static void tally(struct ledger *ledger, enum store_scope scope, const char *name, enum job_phase from,
                  enum job_phase to, int64_t amount)
{
    struct store_tally *tallies = ITEMS(ledger->tallies, struct store_tally), fresh, *found = &fresh;
    size_t count = ITEM_COUNT(ledger->tallies, struct store_tally);

    for (size_t back = 1; found == &fresh && back <= count && back <= TALLY_LOOKBACK; back++)
        if (tallies[count - back].scope == scope && strcmp(tallies[count - back].name, name) == 0)
            found = &tallies[count - back];
    if (found == &fresh) {
        fresh = (struct store_tally){.scope = scope};
        snprintf(fresh.name, sizeof(fresh.name), "%s", name);
    }
    found->change.phase[from] -= from == PHASE_NONE ? 0 : amount;
    found->change.phase[to] += to == PHASE_NONE ? 0 : amount;
    if (found == &fresh)
        buffer_append(&ledger->tallies, &fresh, sizeof(fresh));
}

static void tally_bulk(struct ledger *ledger, const struct job *job, enum job_phase phase)
{
    enum job_phase from = job_phase_is_final(job->stored_phase) ? job->stored_phase : PHASE_NONE;
    enum job_phase to = job_phase_is_final(phase) ? phase : PHASE_NONE;

    if (from == to || job_bulk(job) == 0)
        return;
    tally(ledger, STORE_BULK, "", from, to, job_bulk(job));
    ledger->added_bulk |= to != PHASE_NONE;
}

/* The job's row now holds `phase`, or is gone if that is PHASE_NONE. */
static void account(struct ledger *ledger, struct job *job, enum job_phase phase)
{
    if (phase != job->stored_phase) {
        tally(ledger, STORE_QUEUE, job->spec.queue, job->stored_phase, phase, 1);
        if (job->spec.batch)
            tally(ledger, STORE_BATCH, job->spec.batch, job->stored_phase, phase, 1);
        tally_bulk(ledger, job, phase);
        if (job_phase_is_final(phase))
            buffer_append(&ledger->finishes, &(struct finish){job->id, phase}, sizeof(struct finish));
    }
    job->stored_phase = phase;
    job->stored_starts = job->status.starts;
}

int ledger_flush(struct ledger *ledger)
{
    if (ledger->tallies.failed || ledger->finishes.failed || ledger->cancelling.failed)
        return ledger_out_of_memory(ledger);
    if (ledger->tallies.size > 0)
        TRY(STORE(ledger, tally, ITEMS(ledger->tallies, struct store_tally),
                  ITEM_COUNT(ledger->tallies, struct store_tally)));
    buffer_clear(&ledger->tallies);
    return 0;
}

int ledger_save(struct ledger *ledger, struct job *const *jobs, size_t count, bool *applied)
{
    if (count > 0)
        TRY(STORE(ledger, update, jobs, count, applied));
    for (size_t i = 0; i < count; i++)
        if (!applied || applied[i])
            account(ledger, jobs[i], jobs[i]->status.phase);
    return 0;
}

int ledger_remove(struct ledger *ledger, struct job *const *jobs, size_t count)
{
    if (count > 0)
        TRY(STORE(ledger, remove, jobs, count));
    ledger->removed += count;
    for (size_t i = 0; i < count; i++)
        account(ledger, jobs[i], PHASE_NONE);
    return 0;
}

int ledger_lock(struct ledger *ledger, struct buffer *ids, struct job_list *jobs)
{
    if (ids->failed)
        return ledger_out_of_memory(ledger);
    if (ids->size == 0)
        return 0;

    size_t count = job_ids_normalize(ITEMS(*ids, int64_t), ITEM_COUNT(*ids, int64_t));
    return STORE(ledger, load, ITEMS(*ids, int64_t), count, true, jobs);
}

/* The lock keeps a parent from finishing before its edge is stored. */
static int lock_parents(struct ledger *ledger, struct job *const *jobs, size_t count,
                        struct job_list *parents)
{
    AUTO_BUFFER struct buffer ids = {0};

    for (size_t i = 0; i < count; i++)
        if (jobs[i]->spec.after_count > 0)
            buffer_append(&ids, jobs[i]->spec.after, jobs[i]->spec.after_count * sizeof(int64_t));
    return ledger_lock(ledger, &ids, parents);
}

/* Returns the id of a parent that is not stored, or 0. */
static int64_t review_parents(const struct job *job, const struct job_list *known,
                              struct parents *ret_parents)
{
    int64_t missing = 0;

    *ret_parents = (struct parents){0};
    for (size_t i = 0; i < job->spec.after_count; i++) {
        const struct job *parent = job_list_find(known, job->spec.after[i]);

        if (!parent) {
            missing = job->spec.after[i];
        } else if (!job_phase_is_final(parent->status.phase)) {
            ret_parents->unfinished++;
        } else if (parent->status.phase != PHASE_SUCCEEDED) {
            ret_parents->unsuccessful = parent->id;
            ret_parents->unsuccessful_phase = parent->status.phase;
        }
    }
    return missing;
}

static void gather_edges(const struct job *job, const struct job_list *known, struct buffer *edges)
{
    for (size_t i = 0; job->status.phase == PHASE_BLOCKED && i < job->spec.after_count; i++) {
        const struct job *parent = job_list_find(known, job->spec.after[i]);

        if (parent && !job_phase_is_final(parent->status.phase))
            buffer_append(edges, &(struct store_edge){parent->id, job->id}, sizeof(struct store_edge));
    }
}

static int add_edges(struct ledger *ledger, const struct buffer *edges)
{
    if (edges->failed)
        return ledger_out_of_memory(ledger);
    if (edges->size == 0)
        return 0;
    return STORE(ledger, add_edges, ITEMS(*edges, struct store_edge), ITEM_COUNT(*edges, struct store_edge));
}

static bool prepare_admission(struct job *job, const struct job_list *known, int64_t now)
{
    struct parents parents;
    int64_t missing = review_parents(job, known, &parents);
    char reason[96];

    job->id = 0;
    job->stored_phase = PHASE_NONE;
    machine_admit(job, &parents, now);
    if (missing) {
        snprintf(reason, sizeof(reason), "there is no job %" PRId64 " to run after", missing);
        job_set_error(job, reason);
        job->status.phase = PHASE_NONE;
    }
    return !missing;
}

int ledger_admit(struct ledger *ledger, struct job *const *jobs, size_t count, bool *existed)
{
    AUTO_JOB_LIST struct job_list known = {0};
    AUTO_JOB_REFS struct job_list accepted = {0};
    AUTO_BUFFER struct buffer edges = {0};

    TRY(lock_parents(ledger, jobs, count, &known));
    for (size_t i = 0; i < count; i++)
        if (prepare_admission(jobs[i], &known, ledger->now) && job_list_add(&accepted, jobs[i]) < 0)
            return ledger_out_of_memory(ledger);
    if (accepted.count > 0)
        TRY(STORE(ledger, insert, accepted.items, accepted.count, existed));

    /* `existed` is in the order of `accepted`. Spread it out from the back, where no unread entry lies. */
    for (size_t i = count, answer = accepted.count; i-- > 0;) {
        bool refused = jobs[i]->status.phase == PHASE_NONE;

        existed[i] = !refused && existed[--answer];
        if (refused || existed[i])
            continue;
        account(ledger, jobs[i], jobs[i]->status.phase);
        gather_edges(jobs[i], &known, &edges);
        ledger->admitted++;
    }
    return add_edges(ledger, &edges);
}

__attribute__((format(printf, 3, 4))) static void refuse_retry(struct error *refusal, const struct job *job,
                                                               const char *format, ...)
{
    va_list arguments;

    if (refusal->message[0])
        return;
    va_start(arguments, format);
    vsnprintf(refusal->message, sizeof(refusal->message), format, arguments);
    va_end(arguments);
    error_prefix(refusal, 0, "job %" PRId64 " cannot be retried", job->id);
}

/* None of `jobs` depends on another of them. A parent that has been pruned no longer holds a job back. */
static int retry_together(struct ledger *ledger, struct job *const *jobs, size_t count, int64_t *changed,
                          struct error *refusal)
{
    AUTO_JOB_LIST struct job_list known = {0};
    AUTO_JOB_REFS struct job_list revived = {0};
    AUTO_BUFFER struct buffer edges = {0};
    AUTO_FREE bool *applied = calloc(count, sizeof(bool));

    if (!applied)
        return ledger_out_of_memory(ledger);
    TRY(lock_parents(ledger, jobs, count, &known));
    for (size_t i = 0; i < count; i++) {
        struct parents parents;

        review_parents(jobs[i], &known, &parents);
        if (machine_retry(jobs[i], &parents)) {
            if (job_list_add(&revived, jobs[i]) < 0)
                return ledger_out_of_memory(ledger);
        } else if (parents.unsuccessful) {
            refuse_retry(refusal, jobs[i], "it depends on job %" PRId64 ", which must be retried first",
                         parents.unsuccessful);
        } else {
            refuse_retry(refusal, jobs[i], "its state is %s", job_state_name(job_state(jobs[i])));
        }
    }
    TRY(ledger_save(ledger, revived.items, revived.count, applied));
    for (size_t i = 0; i < revived.count; i++) {
        *changed += applied[i];
        if (applied[i])
            gather_edges(revived.items[i], &known, &edges);
        else
            refuse_retry(refusal, revived.items[i], "an unfinished job has its unique key");
    }
    return add_edges(ledger, &edges);
}

static bool depends_on_one_from(const struct job *job, int64_t id)
{
    return job->spec.after_count > 0 && job->spec.after[job->spec.after_count - 1] >= id;
}

int ledger_retry(struct ledger *ledger, const struct job_list *jobs, int64_t *changed, struct error *refusal)
{
    /* Parents have lower ids than their children, so each is back in the queue before its child looks. */
    for (size_t first = 0, end = 1; first < jobs->count; first = end++) {
        while (end < jobs->count && !depends_on_one_from(jobs->items[end], jobs->items[first]->id))
            end++;
        TRY(retry_together(ledger, jobs->items + first, end - first, changed, refusal));
    }
    return 0;
}

/* `parents` is ordered by id. */
static int tell_children(struct ledger *ledger, const struct buffer *edges, const struct finish *parents,
                         size_t parent_count)
{
    const struct store_edge *edge = ITEMS(*edges, struct store_edge);
    size_t count = ITEM_COUNT(*edges, struct store_edge);
    AUTO_BUFFER struct buffer ids = {0};
    AUTO_JOB_LIST struct job_list children = {0};

    for (size_t i = 0; i < count; i++)
        buffer_append(&ids, &edge[i].child, sizeof(int64_t));
    TRY(ledger_lock(ledger, &ids, &children));
    for (size_t i = 0; i < count; i++) {
        const struct finish *parent =
            bsearch(&edge[i].parent, parents, parent_count, sizeof(*parents), job_ids_compare);
        struct job *child = job_list_find(&children, edge[i].child);

        if (parent && child)
            machine_parent_finished(child, parent->id, parent->phase, ledger->now);
    }
    return ledger_save(ledger, children.items, children.count, NULL);
}

static int cascade_generation(struct ledger *ledger, size_t count)
{
    AUTO_FREE struct finish *parents = reallocarray(NULL, count, sizeof(*parents));
    AUTO_FREE int64_t *ids = reallocarray(NULL, count, sizeof(*ids));

    if (!parents || !ids)
        return ledger_out_of_memory(ledger);
    memcpy(parents, ITEMS(ledger->finishes, struct finish) + ledger->cascaded, count * sizeof(*parents));
    qsort(parents, count, sizeof(*parents), job_ids_compare);
    for (size_t i = 0; i < count; i++)
        ids[i] = parents[i].id;
    ledger->cascaded += count;

    for (size_t taken = LEDGER_CHUNK; taken == LEDGER_CHUNK;) {
        AUTO_BUFFER struct buffer edges = {0};

        TRY(STORE(ledger, take_edges, ids, count, LEDGER_CHUNK, &edges));
        TRY(tell_children(ledger, &edges, parents, count));
        taken = ITEM_COUNT(edges, struct store_edge);
    }
    return 0;
}

int ledger_cascade(struct ledger *ledger)
{
    for (size_t left; (left = ITEM_COUNT(ledger->finishes, struct finish) - ledger->cascaded) > 0;)
        TRY(cascade_generation(ledger, left < LEDGER_CHUNK ? left : LEDGER_CHUNK));
    return 0;
}
