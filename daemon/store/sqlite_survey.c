/* sqlite_survey.c: the survey that every round takes. A round changes few of the queues, so the last survey
 * is kept, and only the queues that have been tallied since are read again.
 */
#include "daemon/store/sqlite_internal.h"

#include "base/cleanup.h"

#include <string.h>

typedef char queue_name[STORE_NAME_SIZE];

void sqlite_survey_forget(struct sqlite_store *store)
{
    store_survey_free(&store->survey);
    buffer_free(&store->changed_queues);
    store->survey_version = 0;
}

void sqlite_survey_note_change(struct sqlite_store *store, const char *queue)
{
    queue_name name = "";

    memcpy(name, queue, strnlen(queue, sizeof(name) - 1));
    buffer_append(&store->changed_queues, name, sizeof(name));
}

static void read_name(struct query *query, char name[STORE_NAME_SIZE])
{
    const char *text = query_text(query);

    *(char *)mempcpy(name, text ? text : "", text ? strnlen(text, STORE_NAME_SIZE - 1) : 0) = '\0';
}

/* Every queue that has counts or ready jobs. */
static int note_every_queue(struct store *store)
{
    struct query query = query_begin(
        store,
        "WITH RECURSIVE ready (queue) AS (VALUES ('') UNION ALL SELECT (SELECT min(queue) FROM jobs "
        "INDEXED BY jobs_ready WHERE phase = 1 AND queue > ready.queue) FROM ready WHERE queue NOT NULL) "
        "SELECT queue FROM ready WHERE queue NOT NULL UNION SELECT name FROM counts WHERE scope = 0");

    while (query_row(&query)) {
        queue_name name;

        read_name(&query, name);
        sqlite_survey_note_change(query.store, name);
    }
    return query_end(&query);
}

/* The pause of every queue is kept as that of a queue with no name. */
static int read_queue(struct store *store, const char *name, struct store_survey *survey)
{
    struct query query =
        query_begin(store, "SELECT paused, " COUNT_COLUMNS " FROM counts WHERE scope = 0 AND name = ?");
    struct store_queue queue;

    query_bind_text(&query, name);
    if (query_row(&query)) {
        memcpy(queue.name, name, sizeof(queue.name));
        queue.paused = query_int(&query);
        queue.counts = query_counts(&query);
        if (name[0])
            buffer_append(&survey->queues, &queue, sizeof(queue));
        else
            survey->paused = queue.paused;
    }
    return query_end(&query);
}

#define FIRST_IN_LANE(index, priority)                                                                   \
    "SELECT min(id) AS id FROM jobs INDEXED BY " index " WHERE phase = 1 AND priority " priority " AND " \
    "queue = head.queue AND type = head.type AND apart = head.apart"
#define OLDEST_IN_LANE                                                          \
    "SELECT options FROM jobs WHERE id = (SELECT min(id) FROM (" FIRST_IN_LANE( \
        "jobs_ready", "= 0") " UNION ALL " FIRST_IN_LANE("jobs_ranked", "<> 0") "))"

/* One seek finds each lane, just past the one before, and two more find its oldest job. */
static int read_lanes(struct store *store, const char *queue, struct store_survey *survey)
{
    struct query query = query_begin(store, "SELECT type, apart, id, priority, (" OLDEST_IN_LANE
                                            ") FROM jobs AS head INDEXED BY jobs_ready "
                                            "WHERE phase = 1 AND queue = ? AND (type, apart) >= (?, ?) "
                                            "ORDER BY type, apart, priority DESC, id LIMIT 1");

    for (struct store_lane previous = {0}, lane = {0};; previous = lane) {
        query_bind_text(&query, queue);
        query_bind_text(&query, previous.type);
        query_bind_int(&query, previous.apart + 1);
        if (!query_row(&query))
            break;
        memcpy(lane.queue, queue, sizeof(lane.queue));
        read_name(&query, lane.type);
        lane.apart = query_int(&query);
        lane.head_id = query_int(&query);
        lane.head_priority = (int32_t)query_int(&query);
        lane.oldest_submitted_at = sqlite_submitted_at(query_bytes(&query));
        query_rewind(&query);
        buffer_append(&survey->lanes, &lane, sizeof(lane));
    }
    return query_end(&query);
}

/* For queues and lanes, which both begin with a queue's name and are in its order. Moves those before `name`
 * from `old` to `fresh`, and drops those of `name`. */
static void carry_over(struct buffer *old, struct buffer *fresh, size_t item_size, const char *name)
{
    size_t before = 0;

    while (before < old->size && strcmp(old->data + before, name) < 0)
        before += item_size;
    buffer_append(fresh, old->data, before);
    buffer_consume(old, before);
    while (old->size > 0 && strcmp(old->data, name) == 0)
        buffer_consume(old, item_size);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

static int read_changed_queues(struct sqlite_store *store)
{
    AUTO(store_survey_free) struct store_survey old = store->survey;
    struct store_survey *fresh = &store->survey;
    queue_name *names = ITEMS(store->changed_queues, queue_name);
    size_t count = ITEM_COUNT(store->changed_queues, queue_name);

    *fresh = (struct store_survey){.paused = old.paused};
    qsort(names, count, sizeof(*names), compare_names);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && strcmp(names[i], names[i - 1]) == 0)
            continue;
        carry_over(&old.queues, &fresh->queues, sizeof(struct store_queue), names[i]);
        carry_over(&old.lanes, &fresh->lanes, sizeof(struct store_lane), names[i]);
        TRY(read_queue(&store->base, names[i], fresh));
        TRY(read_lanes(&store->base, names[i], fresh));
    }
    buffer_append(&fresh->queues, old.queues.data, old.queues.size);
    buffer_append(&fresh->lanes, old.lanes.data, old.lanes.size);
    return 0;
}

/* The version changes when another program, such as an operator's sqlite3 shell, has written. */
static int bring_up_to_date(struct sqlite_store *store)
{
    int64_t version;

    TRY(sqlite_store_run(&store->base, "PRAGMA data_version", &version));
    if (version != store->survey_version) {
        sqlite_survey_forget(store);
        TRY(note_every_queue(&store->base));
    }
    store->survey_version = 0;
    if (store->changed_queues.size > 0)
        TRY(read_changed_queues(store));
    if (store->changed_queues.failed || store->survey.queues.failed || store->survey.lanes.failed)
        return sqlite_store_fail(store, SQLITE_NOMEM);
    buffer_free(&store->changed_queues);
    store->survey_version = version;
    return 0;
}

int sqlite_survey(struct store *store, struct store_survey *survey)
{
    struct sqlite_store *sqlite = sqlite_store_of(store);

    TRY(bring_up_to_date(sqlite));
    survey->paused = sqlite->survey.paused;
    buffer_append(&survey->queues, sqlite->survey.queues.data, sqlite->survey.queues.size);
    buffer_append(&survey->lanes, sqlite->survey.lanes.data, sqlite->survey.lanes.size);
    if (survey->queues.failed || survey->lanes.failed)
        return sqlite_store_fail(sqlite, SQLITE_NOMEM);
    return sqlite_store_run(
        store,
        "SELECT due_at FROM jobs INDEXED BY jobs_due WHERE phase > 1 AND phase = 2 ORDER BY due_at LIMIT 1",
        &survey->next_due_at);
}
