/* sqlite_jobs.c: the rows of the jobs table.
 *
 * A job is written three times on its way through, and SQLite's cost is per column. So the numbers that no
 * query looks at are packed into two blobs, `status` and `options`, as runs of LEB128 integers. Missing
 * ones read as 0, which lets a later version add to the end of `status`.
 *
 * Statements name their index: a plan that scanned would make the cost grow with the backlog.
 */
#include "daemon/store/sqlite_internal.h"

#include "base/cleanup.h"

#include <string.h>

#define COLUMNS_WITH(input)                                                                              \
    "SELECT id, phase, starts, apart, due_at, status, error, queue, type, priority, batch, unique_key, " \
    "options, directory, args, env, " input " FROM jobs "
#define SELECT_JOBS COLUMNS_WITH("NULL")

/* Up to this many jobs are listed by sorting them; more are dense enough to find by scanning. */
enum { MAX_SORTED = 20000 };
enum { MAX_FREE_PAGES = 4096 };
enum { PACKED_NUMBER = 10, STATUS_NUMBERS = 14, OPTION_NUMBERS = 9 };

static char *pack(char *cursor, const int64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t rest = (uint64_t)numbers[i];

        for (; rest >= 0x80; rest >>= 7)
            *cursor++ = (char)(rest | 0x80);
        *cursor++ = (char)rest;
    }
    return cursor;
}

static int64_t unpack(struct bytes *packed)
{
    uint64_t number = 0;

    for (int shift = 0; packed->size > 0 && shift < 64; shift += 7) {
        uint8_t byte = (uint8_t)*packed->data++;

        packed->size--;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return (int64_t)number;
}

struct packed_status {
    char bytes[STATUS_NUMBERS * PACKED_NUMBER];
};

/* Binds phase, starts, apart, due_at, status and error. */
static void bind_status(struct query *query, const struct job *job, struct packed_status *packed)
{
    const struct job_status *s = &job->status;
    const int64_t numbers[STATUS_NUMBERS] = {
        s->attempts,      s->attempts_spent, s->blockers,    s->suspicions,     s->lone_deaths,
        s->exit_code + 1, s->cancelling,     s->node,        s->started_at,     s->finished_at,
        s->cpu_ns,        s->peak_memory,    s->output_size, s->output_dropped,
    };

    query_bind_int(query, s->phase);
    query_bind_int(query, s->starts);
    query_bind_int(query, s->apart);
    query_bind_int(query, s->due_at);
    query_bind_bytes(query, packed->bytes,
                     (size_t)(pack(packed->bytes, numbers, STATUS_NUMBERS) - packed->bytes));
    query_bind_bytes(query, job->error, job->error ? strlen(job->error) : 0);
}

static void read_status(struct query *query, struct job_status *s)
{
    s->phase = (enum job_phase)(query_int(query) & (JOB_PHASES - 1));
    s->starts = (int32_t)query_int(query);
    s->apart = query_int(query);
    s->due_at = query_int(query);

    struct bytes packed = query_bytes(query);
    s->attempts = (int32_t)unpack(&packed);
    s->attempts_spent = (int32_t)unpack(&packed);
    s->blockers = (int32_t)unpack(&packed);
    s->suspicions = (int32_t)unpack(&packed);
    s->lone_deaths = (int32_t)unpack(&packed);
    s->exit_code = (int32_t)(unpack(&packed) - 1);
    s->cancelling = unpack(&packed);
    s->node = unpack(&packed);
    s->started_at = unpack(&packed);
    s->finished_at = unpack(&packed);
    s->cpu_ns = unpack(&packed);
    s->peak_memory = unpack(&packed);
    s->output_size = unpack(&packed);
    s->output_dropped = unpack(&packed);
}

/* The fixed options, then the ids in `after`. */
static void bind_options(struct query *query, const struct job *job, struct buffer *scratch)
{
    const struct job_spec *s = &job->spec;
    const int64_t numbers[OPTION_NUMBERS] = {
        job->submitted_at, s->max_attempts, s->timeout_ns,   s->delay_ns, s->millicpus,
        s->memory,         s->uid,          s->at_most_once, s->streamed,
    };
    char *start = buffer_reserve(scratch, (OPTION_NUMBERS + s->after_count) * PACKED_NUMBER);

    if (!start) {
        query_out_of_memory(query);
        return;
    }
    char *end = pack(pack(start, numbers, OPTION_NUMBERS), s->after, s->after_count);
    query_bind_bytes(query, start, (size_t)(end - start));
}

/* Returns when the job was submitted. */
static int64_t read_options(struct query *query, struct job_spec *s, struct buffer *after)
{
    struct bytes packed = query_bytes(query);
    int64_t submitted_at = unpack(&packed);

    s->max_attempts = (int32_t)unpack(&packed);
    s->timeout_ns = unpack(&packed);
    s->delay_ns = unpack(&packed);
    s->millicpus = (int32_t)unpack(&packed);
    s->memory = unpack(&packed);
    s->uid = (uint32_t)unpack(&packed);
    s->at_most_once = unpack(&packed);
    s->streamed = unpack(&packed);
    while (packed.size > 0) {
        int64_t id = unpack(&packed);

        buffer_append(after, &id, sizeof(id));
    }
    s->after = ITEMS(*after, int64_t);
    s->after_count = ITEM_COUNT(*after, int64_t);
    return submitted_at;
}

static struct job *read_job(struct query *query)
{
    AUTO_BUFFER struct buffer after = {0};
    struct job_status status;
    struct job_spec spec = {0};
    int64_t id = query_int(query);

    read_status(query, &status);
    const char *error = query_text(query);
    spec.queue = query_text(query);
    spec.type = query_text(query);
    spec.priority = (int32_t)query_int(query);
    spec.batch = query_text(query);
    spec.unique = query_text(query);
    int64_t submitted_at = read_options(query, &spec, &after);
    spec.directory = query_text(query);
    spec.args = query_bytes(query);
    spec.env = query_bytes(query);
    spec.input = query_bytes(query);

    struct job *job = after.failed ? NULL : job_new(&spec);
    if (!job)
        return NULL;
    job->id = id;
    job->submitted_at = submitted_at;
    job->status = status;
    job->stored_phase = status.phase;
    job->stored_starts = status.starts;
    job_set_error(job, error);
    return job;
}

/* Reads rows until there are no more or a limit is reached. */
static void read_jobs(struct query *query, size_t limit, size_t max_bytes, struct job_list *jobs)
{
    size_t count = 0, bytes = 0;

    while (!(jobs->more = count >= limit || bytes >= max_bytes) && query_row(query)) {
        struct job *job = read_job(query);

        if (!job || job_list_add(jobs, job) < 0) {
            job_free(job);
            query_out_of_memory(query);
            return;
        }
        count++;
        bytes += job_spec_size(&job->spec);
    }
}

/* Binds directory, args, env and input. */
static void bind_work(struct query *query, const struct job_spec *spec)
{
    query_bind_bytes(query, spec->directory, strlen(spec->directory));
    query_bind_bytes(query, spec->args.data, spec->args.size);
    query_bind_bytes(query, spec->env.data, spec->env.size);
    query_bind_bytes(query, spec->input.data, spec->input.size);
}

static int find_unique(struct store *store, struct job *job)
{
    struct query query = query_begin(store, "SELECT id FROM jobs INDEXED BY jobs_unique "
                                            "WHERE unique_key = ? AND unique_key IS NOT NULL AND phase < 5");

    query_bind_text(&query, job->spec.unique);
    if (query_row(&query))
        job->id = query_int(&query);
    return query_end(&query);
}

/* Two ranges and not "<>", which would walk over every equal job that this submission has already made. */
#define EQUAL_JOB(other_submission)                                                                 \
    "SELECT id FROM jobs INDEXED BY jobs_item WHERE batch = ?1 AND args = ?5 AND " other_submission \
    " AND type = ?3 AND directory = ?4 AND env = ?6 AND input = ?7 "

static int adopt_equal(struct store *store, struct job *job)
{
    struct query query =
        query_begin(store, EQUAL_JOB("submission < ?2") "UNION ALL " EQUAL_JOB("submission > ?2"));

    query_bind_text(&query, job->spec.batch);
    query_bind_int(&query, job->spec.submission);
    query_bind_text(&query, job->spec.type);
    bind_work(&query, &job->spec);
    if (query_row(&query))
        job->id = query_int(&query);
    if (query_end(&query) < 0 || job->id == 0)
        return query.code;

    query = query_begin(store, "UPDATE jobs SET submission = ? WHERE id = ?");
    query_bind_int(&query, job->spec.submission);
    query_bind_int(&query, job->id);
    query_run(&query);
    return query_end(&query);
}

/* Sets job->id to that of the job which stands for it, or to 0. */
static int find_existing(struct store *store, struct job *job)
{
    job->id = 0;

    int r = job->spec.submission ? adopt_equal(store, job) : 0;
    return r == 0 && job->id == 0 && job->spec.unique ? find_unique(store, job) : r;
}

int sqlite_insert(struct store *store, struct job *const *jobs, size_t count, bool *existed)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct query query = query_begin(
        store, "INSERT OR FAIL INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");

    for (size_t i = 0; i < count && query.code == 0; i++) {
        struct job *job = jobs[i];
        struct packed_status packed;

        query.code = find_existing(store, job);
        existed[i] = job->id != 0;
        if (existed[i])
            continue;
        job->id = ++query.store->last_id;
        query_bind_int(&query, job->id);
        bind_status(&query, job, &packed);
        query_bind_text(&query, job->spec.queue);
        query_bind_text(&query, job->spec.type);
        query_bind_int(&query, job->spec.priority);
        query_bind_text(&query, job->spec.batch);
        query_bind_text(&query, job->spec.unique);
        if (job->spec.submission)
            query_bind_int(&query, job->spec.submission);
        else
            query_bind_text(&query, NULL);
        bind_options(&query, job, &scratch);
        bind_work(&query, &job->spec);
        query_run(&query);
    }
    return query_end(&query);
}

int sqlite_update(struct store *store, struct job *const *jobs, size_t count, bool *applied)
{
    struct query query = query_begin(
        store, "UPDATE OR IGNORE jobs SET phase = ?, starts = ?, apart = ?, due_at = ?, status = ?, "
               "error = ? WHERE id = ? AND phase = ? AND starts = ?");

    for (size_t i = 0; i < count; i++) {
        struct packed_status packed;

        bind_status(&query, jobs[i], &packed);
        query_bind_int(&query, jobs[i]->id);
        query_bind_int(&query, jobs[i]->stored_phase);
        query_bind_int(&query, jobs[i]->stored_starts);

        bool changed = query_run(&query);
        if (applied)
            applied[i] = changed;
    }
    return query_end(&query);
}

static int run_for_each(struct store *store, const char *sql, struct job *const *jobs, size_t count)
{
    struct query query = query_begin(store, sql);

    for (size_t i = 0; i < count; i++) {
        query_bind_int(&query, jobs[i]->id);
        query_run(&query);
    }
    return query_end(&query);
}

int sqlite_remove(struct store *store, struct job *const *jobs, size_t count)
{
    int64_t free_pages;
    int r;

    /* The highest id may be about to go, and must not be given out again. */
    if ((r = store->ops->set_value(store, "last_id", sqlite_store_of(store)->last_id)) < 0 ||
        (r = run_for_each(store, "DELETE FROM jobs WHERE id = ?", jobs, count)) < 0 ||
        (r = run_for_each(store, "DELETE FROM output WHERE job = ?", jobs, count)) < 0 ||
        (r = sqlite_store_run(store, "PRAGMA freelist_count", &free_pages)) < 0)
        return r;
    return free_pages > MAX_FREE_PAGES ? sqlite_store_run(store, "PRAGMA incremental_vacuum", NULL) : 0;
}

int sqlite_load(struct store *store, const int64_t *ids, size_t count, bool lock, struct job_list *jobs)
{
    struct query query = query_begin(store, SELECT_JOBS "WHERE id = ?");

    (void)lock;
    for (size_t i = 0; i < count; i++) {
        query_bind_int(&query, ids[i]);
        read_jobs(&query, 1, SIZE_MAX, jobs);
        query_rewind(&query);
    }
    jobs->more = false;
    return query_end(&query);
}

#define MATCHING "id > ?1 AND id < ?2 AND ?3 >> phase & 1 AND (?4 IS NULL OR queue = ?4) "
#define LIST_ALL SELECT_JOBS "NOT INDEXED WHERE " MATCHING
#define LIST_BATCH SELECT_JOBS "INDEXED BY jobs_batch WHERE batch = ?5 AND " MATCHING
#define LIST_FEW                                                                                     \
    SELECT_JOBS                                                                                      \
    "WHERE id IN (SELECT id FROM jobs INDEXED BY jobs_ready WHERE phase = 1 AND ?3 & 2 "             \
    "UNION ALL SELECT id FROM (SELECT column1 AS wanted FROM (VALUES (2), (3), (4), (5), (6), (7)) " \
    "WHERE ?3 >> column1 & 1) CROSS JOIN jobs INDEXED BY jobs_due ON phase = wanted AND phase > 1) " \
    "AND " MATCHING

static int count_in_phases(struct store *store, unsigned phases, int64_t *ret_count)
{
    struct query query = query_begin(
        store, "SELECT sum(ready), sum(delayed), sum(blocked), sum(running), sum(succeeded), sum(failed), "
               "sum(cancelled) FROM counts WHERE scope = 0");
    bool found = query_row(&query);

    *ret_count = 0;
    for (int phase = PHASE_READY; found && phase < JOB_PHASES; phase++)
        *ret_count += query_int(&query) * (phases >> phase & 1);
    return query_end(&query);
}

int sqlite_list(struct store *store, const struct store_filter *filter, struct job_list *jobs)
{
    static const char *const statements[][2] = {
        {LIST_BATCH "ORDER BY id", LIST_BATCH "ORDER BY id DESC"},
        {LIST_FEW "ORDER BY id", LIST_FEW "ORDER BY id DESC"},
        {LIST_ALL "ORDER BY id", LIST_ALL "ORDER BY id DESC"},
    };
    int64_t candidates = 0;
    int r = filter->batch ? 0 : count_in_phases(store, filter->phases, &candidates);
    if (r < 0)
        return r;

    int plan = filter->batch ? 0 : candidates <= MAX_SORTED ? 1 : 2;
    struct query query = query_begin(store, statements[plan][filter->descending]);

    query_bind_int(&query, filter->descending ? 0 : filter->after_id);
    query_bind_int(&query, filter->descending && filter->after_id ? filter->after_id : INT64_MAX);
    query_bind_int(&query, filter->phases);
    query_bind_text(&query, filter->queue);
    if (filter->batch)
        query_bind_text(&query, filter->batch);
    read_jobs(&query, filter->limit, STORE_READ_BYTES, jobs);
    return query_end(&query);
}

int sqlite_ready(struct store *store, const struct store_lane *lane, size_t limit, struct job_list *jobs)
{
    struct query query =
        query_begin(store, COLUMNS_WITH("input") "INDEXED BY jobs_ready WHERE phase = 1 AND queue = ? AND "
                                                 "type = ? AND apart = ? ORDER BY priority DESC, id");

    query_bind_text(&query, lane->queue);
    query_bind_text(&query, lane->type);
    query_bind_int(&query, lane->apart);
    read_jobs(&query, limit, STORE_READ_BYTES, jobs);
    return query_end(&query);
}

int sqlite_due(struct store *store, enum job_phase phase, int64_t until, size_t limit, struct job_list *jobs)
{
    struct query query =
        query_begin(store, SELECT_JOBS "INDEXED BY jobs_due WHERE phase > 1 AND phase = ? AND "
                                       "due_at <= ? ORDER BY due_at");

    query_bind_int(&query, phase);
    query_bind_int(&query, until);
    read_jobs(&query, limit, STORE_READ_BYTES, jobs);
    return query_end(&query);
}

int sqlite_orphans(struct store *store, int64_t self, struct job_list *jobs)
{
    struct query query = query_begin(store, SELECT_JOBS "INDEXED BY jobs_due WHERE phase > 1 AND phase = 4");
    size_t kept = jobs->count;

    read_jobs(&query, SIZE_MAX, SIZE_MAX, jobs);
    for (size_t i = kept; i < jobs->count; i++) {
        if (jobs->items[i]->status.node == self)
            job_free(jobs->items[i]);
        else
            jobs->items[kept++] = jobs->items[i];
    }
    jobs->count = kept;
    return query_end(&query);
}

int64_t sqlite_submitted_at(struct bytes options)
{
    return unpack(&options);
}
