/* sqlite_spans.c: a coarse index of the default queue. An entry for each job would slow every submission, so
 * default_spans has one for each span of ids that holds any.
 */
#include "daemon/store/sqlite_internal.h"

#include <string.h>

/* 0 for a job of another queue. */
static int64_t span_of(const struct job *job)
{
    return strcmp(job->spec.queue, JOB_DEFAULT_QUEUE) == 0 ? job->id / 64 + 1 : 0;
}

static int run_for_span(struct store *store, const char *sql, int64_t span)
{
    struct query query = query_begin(store, sql);

    query_bind_int(&query, span);
    query_run(&query);
    return query_end(&query);
}

int sqlite_spans_add(struct store *store, const struct job *job)
{
    int64_t span = span_of(job);

    if (span == 0 || span == sqlite_store_of(store)->noted_span)
        return 0;
    sqlite_store_of(store)->noted_span = span;
    return run_for_span(store, "INSERT OR IGNORE INTO default_spans VALUES (?)", span);
}

int sqlite_spans_after_removal(struct store *store, struct job *const *jobs, size_t count)
{
    int64_t previous = 0;

    sqlite_store_of(store)->noted_span = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t span = span_of(jobs[i]);

        if (span == 0 || span == previous)
            continue;
        previous = span;
        TRY(run_for_span(store,
                         "DELETE FROM default_spans WHERE span = ? AND NOT EXISTS "
                         "(SELECT 1 FROM jobs NOT INDEXED WHERE " IN_SPAN ")",
                         span));
    }
    return 0;
}
