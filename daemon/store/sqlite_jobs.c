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

#define COLUMNS_FROM(input, tables)                                                                      \
    "SELECT id, phase, starts, apart, due_at, error, status, queue, type, priority, batch, unique_key, " \
    "options, directory, args, env, " input ", length(input) FROM " tables " "
#define COLUMNS_WITH(input) COLUMNS_FROM(input, "jobs")
#define SELECT_JOBS COLUMNS_WITH("NULL")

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

static size_t pack_status(const struct job_status *s, struct packed_status *packed)
{
    const int64_t numbers[STATUS_NUMBERS] = {
        s->attempts,      s->attempts_spent, s->blockers,    s->suspicions,     s->lone_deaths,
        s->exit_code + 1, s->cancelling,     s->node,        s->started_at,     s->finished_at,
        s->cpu_ns,        s->peak_memory,    s->output_size, s->output_dropped,
    };

    return (size_t)(pack(packed->bytes, numbers, STATUS_NUMBERS) - packed->bytes);
}

/* Binds phase, starts, apart, due_at and error. */
static void bind_status_columns(struct query *query, const struct job *job)
{
    query_bind_int(query, job->status.phase);
    query_bind_int(query, job->status.starts);
    query_bind_int(query, job->status.apart);
    query_bind_int(query, job->status.due_at);
    query_bind_bytes(query, job->error, job->error ? strlen(job->error) : 0);
}

/* Returns the error. */
static const char *read_status(struct query *query, struct job_status *s)
{
    s->phase = (enum job_phase)(query_int(query) & (JOB_PHASES - 1));
    s->starts = (int32_t)query_int(query);
    s->apart = query_int(query);
    s->due_at = query_int(query);

    const char *error = query_text(query);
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
    return error;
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

    const char *error = read_status(query, &status);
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
    job_restore(job, id, submitted_at, &status, error);
    job->input_size = (size_t)query_int(query);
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

/* A submission that found its batch empty has nothing to match, until another adds to that batch. */
static bool has_batch_to_itself(struct sqlite_store *store, const struct job_spec *spec)
{
    if (strcmp(spec->batch, store->sole_batch) != 0)
        return false;
    if (spec->submission != store->sole_submission)
        store->sole_submission = 0;
    return store->sole_submission != 0;
}

static int note_if_batch_is_empty(struct store *store, const struct job_spec *spec)
{
    struct query query = query_begin(store, "SELECT 1 FROM jobs INDEXED BY jobs_batch WHERE batch = ?");

    query_bind_text(&query, spec->batch);
    if (!query_row(&query) && query.code == 0) {
        query.store->sole_submission = spec->submission;
        snprintf(query.store->sole_batch, sizeof(query.store->sole_batch), "%s", spec->batch);
    }
    return query_end(&query);
}

/* Sets job->id to that of the job which stands for it, or to 0. */
static int find_existing(struct store *store, struct job *job)
{
    job->id = 0;

    bool may_match = job->spec.submission && !has_batch_to_itself(sqlite_store_of(store), &job->spec);
    int r = may_match ? adopt_equal(store, job) : 0;
    return r == 0 && job->id == 0 && job->spec.unique ? find_unique(store, job) : r;
}

int sqlite_insert(struct store *store, struct job *const *jobs, size_t count, bool *existed)
{
    AUTO_BUFFER struct buffer scratch = {0};
    struct query query = query_begin(
        store, "INSERT OR FAIL INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");

    if (query.code == 0 && count > 0 && jobs[0]->spec.submission)
        query.code = note_if_batch_is_empty(store, &jobs[0]->spec);
    for (size_t i = 0; i < count && query.code == 0; i++) {
        struct job *job = jobs[i];
        struct packed_status packed;

        query.code = find_existing(store, job);
        existed[i] = job->id != 0;
        if (existed[i])
            continue;
        job->id = ++query.store->last_id;
        query_bind_int(&query, job->id);
        bind_status_columns(&query, job);
        query_bind_bytes(&query, packed.bytes, pack_status(&job->status, &packed));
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
        if (query_run(&query))
            query.code = sqlite_spans_add(store, job);
    }
    return query_end(&query);
}

/* A job to update, and its place in the caller's array. */
struct change {
    int64_t id;
    const struct job *job;
    size_t index;
};

/* Changes to consecutive ids that differ only in `status`. One statement makes them all. */
struct change_run {
    const struct change *first;
    bool *applied;
};

/* new_status(RUN, ID) in SQL. It is called only for rows that pass the fence. */
static void new_status(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    const struct change_run *run = sqlite3_value_pointer(arguments[0], "change_run");
    const struct change *change = run->first + (sqlite3_value_int64(arguments[1]) - run->first->id);
    struct packed_status packed;

    (void)count;
    if (run->applied)
        run->applied[change->index] = true;
    sqlite3_result_blob64(context, packed.bytes, pack_status(&change->job->status, &packed),
                          SQLITE_TRANSIENT);
}

int sqlite_define_functions(struct sqlite_store *store)
{
    int result = sqlite3_create_function(store->db, "new_status", 2, SQLITE_UTF8 | SQLITE_DIRECTONLY, NULL,
                                         new_status, NULL, NULL);

    return result == SQLITE_OK ? 0 : sqlite_store_fail(store, result);
}

/* A job with a unique key goes alone, because its row can still be refused after passing the fence. */
static bool continues_run(const struct job *a, const struct job *b)
{
    return b->id == a->id + 1 && !a->error && !b->error && !a->spec.unique && !b->spec.unique &&
           a->status.phase == b->status.phase && a->status.starts == b->status.starts &&
           a->status.apart == b->status.apart && a->status.due_at == b->status.due_at &&
           a->stored_phase == b->stored_phase && a->stored_starts == b->stored_starts;
}

int sqlite_update(struct store *store, struct job *const *jobs, size_t count, bool *applied)
{
    AUTO_FREE struct change *changes = reallocarray(NULL, count + 1, sizeof(*changes));
    struct query query = query_begin(
        store,
        "UPDATE OR IGNORE jobs NOT INDEXED SET phase = ?, starts = ?, apart = ?, due_at = ?, error = ?, "
        "status = new_status(?, id) WHERE id BETWEEN ? AND ? AND phase = ? AND starts = ?");

    if (!changes) {
        query_out_of_memory(&query);
        return query_end(&query);
    }
    for (size_t i = 0; i < count; i++)
        changes[i] = (struct change){jobs[i]->id, jobs[i], i};
    qsort(changes, count, sizeof(*changes), job_ids_compare);
    if (applied)
        memset(applied, 0, count * sizeof(*applied));

    for (size_t first = 0, end = 1; first < count; first = end++) {
        const struct job *job = changes[first].job;
        struct change_run run = {&changes[first], applied};

        while (end < count && continues_run(changes[end - 1].job, changes[end].job))
            end++;
        bind_status_columns(&query, job);
        sqlite3_bind_pointer(query.statement, ++query.parameter, &run, "change_run", NULL);
        query_bind_int(&query, job->id);
        query_bind_int(&query, changes[end - 1].id);
        query_bind_int(&query, job->stored_phase);
        query_bind_int(&query, job->stored_starts);
        if (!query_run(&query) && applied)
            applied[changes[first].index] = false;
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
    int r;

    sqlite_space_before_removal(sqlite_store_of(store));
    /* The highest id may be about to go, and must not be given out again. */
    if ((r = store->ops->set_value(store, "last_id", sqlite_store_of(store)->last_id)) < 0 ||
        (r = run_for_each(store, "DELETE FROM jobs WHERE id = ?", jobs, count)) < 0 ||
        (r = sqlite_spans_after_removal(store, jobs, count)) < 0)
        return r;
    return run_for_each(store, "DELETE FROM output WHERE job = ?", jobs, count);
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
#define LIST_QUEUE SELECT_JOBS "INDEXED BY jobs_queue WHERE queue = ?4 AND queue <> 'default' AND " MATCHING
/* The plus signs keep the span's range of ids from being passed over for the page's. */
#define LIST_DEFAULT                                                          \
    COLUMNS_FROM("NULL", "default_spans CROSS JOIN jobs")                     \
    "NOT INDEXED WHERE span BETWEEN ?1 / 64 + 1 AND ?2 / 64 + 1 AND " IN_SPAN \
    " AND +id > ?1 AND +id < ?2 AND ?3 >> phase & 1 AND queue = ?4 "
#define LIST_FEW                                                                                     \
    SELECT_JOBS                                                                                      \
    "WHERE id IN (SELECT id FROM jobs INDEXED BY jobs_ready WHERE phase = 1 AND ?3 & 2 "             \
    "UNION ALL SELECT id FROM (SELECT column1 AS wanted FROM (VALUES (2), (3), (4), (5), (6), (7)) " \
    "WHERE ?3 >> column1 & 1) CROSS JOIN jobs INDEXED BY jobs_due ON phase = wanted AND phase > 1) " \
    "AND " MATCHING

static int count_all(struct store *store, struct job_counts *all)
{
    struct query query = query_begin(
        store, "SELECT sum(ready), sum(delayed), sum(blocked), sum(running), sum(succeeded), sum(failed), "
               "sum(cancelled) FROM counts WHERE scope = 0");
    bool found = query_row(&query);

    for (int phase = PHASE_READY; found && phase < JOB_PHASES; phase++)
        all->phase[phase] = query_int(&query);
    return query_end(&query);
}

int sqlite_list(struct store *store, const struct store_filter *filter, struct job_list *jobs)
{
    static const char *const statements[][2] = {
        [PLAN_BATCH] = {LIST_BATCH "ORDER BY id", LIST_BATCH "ORDER BY id DESC"},
        [PLAN_FEW] = {LIST_FEW "ORDER BY id", LIST_FEW "ORDER BY id DESC"},
        [PLAN_QUEUE] = {LIST_QUEUE "ORDER BY id", LIST_QUEUE "ORDER BY id DESC"},
        [PLAN_ALL] = {LIST_ALL "ORDER BY id", LIST_ALL "ORDER BY id DESC"},
    };
    static const char *const span_statements[2] = {LIST_DEFAULT "ORDER BY span, id",
                                                   LIST_DEFAULT "ORDER BY span DESC, id DESC"};
    struct job_counts all = {0};
    int r = filter->batch ? 0 : count_all(store, &all);
    if (r < 0)
        return r;

    enum store_plan plan = store_plan_list(filter, &all);
    bool by_span = plan == PLAN_QUEUE && strcmp(filter->queue, JOB_DEFAULT_QUEUE) == 0;
    struct query query =
        query_begin(store, (by_span ? span_statements : statements[plan])[filter->descending]);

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

/* With their input, so that large jobs come, and are deleted, a few at a time. */
int sqlite_due(struct store *store, enum job_phase phase, int64_t until, size_t limit, struct job_list *jobs)
{
    struct query query =
        query_begin(store, COLUMNS_WITH("input") "INDEXED BY jobs_due WHERE phase > 1 AND phase = ? AND "
                                                 "due_at <= ? ORDER BY due_at");

    query_bind_int(&query, phase);
    query_bind_int(&query, until);
    read_jobs(&query, limit, STORE_READ_BYTES, jobs);
    return query_end(&query);
}

int sqlite_oldest_large(struct store *store, enum job_phase phase, int64_t until, size_t limit,
                        struct job_list *jobs)
{
    struct query query = query_begin(store, SELECT_JOBS "INDEXED BY jobs_large WHERE phase > 4 AND "
                                                        "length(args) + length(env) + length(input) >= 1024 "
                                                        "AND phase = ? AND due_at <= ? ORDER BY due_at");

    query_bind_int(&query, phase);
    query_bind_int(&query, until);
    read_jobs(&query, limit, STORE_READ_BYTES, jobs);
    return query_end(&query);
}

int sqlite_orphans(struct store *store, int64_t self, struct job_list *jobs)
{
    struct query query = query_begin(store, SELECT_JOBS "INDEXED BY jobs_due WHERE phase > 1 AND phase = 4");

    (void)self;
    read_jobs(&query, SIZE_MAX, SIZE_MAX, jobs);
    return query_end(&query);
}

int64_t sqlite_submitted_at(struct bytes options)
{
    return unpack(&options);
}
