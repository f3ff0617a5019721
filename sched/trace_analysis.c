/* trace_analysis.c: where the goroutines of each entry function spent their time. */
#include "base/buffer.h"
#include "sched/trace_events.h"

#include <errno.h>
#include <stdlib.h>

/* There are few rows, and neighbouring goroutines tend to share one, so the search starts from the newest. */
static gmp_entry_times *row_of(struct buffer *rows, const struct actor *actor)
{
    gmp_entry_times fresh = {.entry = actor->entry};

    memcpy(fresh.group, actor->group->name, strnlen(actor->group->name, sizeof fresh.group - 1));
    for (size_t i = rows->size / sizeof fresh; i-- > 0;) {
        gmp_entry_times *row = (gmp_entry_times *)rows->data + i;

        if (row->entry == fresh.entry && strcmp(row->group, fresh.group) == 0)
            return row;
    }
    buffer_append(rows, &fresh, sizeof fresh);
    return rows->failed ? NULL : (gmp_entry_times *)(rows->data + rows->size) - 1;
}

static void add_goroutine(void *rows, const struct actor *actor)
{
    gmp_entry_times *row = row_of(rows, actor);

    if (!row)
        return;
    row->goroutines++;
    for (size_t i = 0; i < GMP_ACTIVITIES; i++)
        row->ns[i] += actor->ns[i];
}

static int compare_rows(const void *left, const void *right)
{
    int64_t a = ((const gmp_entry_times *)left)->ns[GMP_ACTIVITY_RUNNING];
    int64_t b = ((const gmp_entry_times *)right)->ns[GMP_ACTIVITY_RUNNING];

    return (a < b) - (a > b);
}

int gmp_trace_analyse(const gmp_trace *trace, gmp_entry_times **ret_rows, size_t *ret_count)
{
    struct buffer rows = {0};
    int r = trace && ret_rows && ret_count
                ? trace_replay(trace, &(struct replay_hooks){.total = add_goroutine}, &rows)
                : -EINVAL;

    if (r < 0 || rows.failed) {
        buffer_free(&rows);
        return r < 0 ? r : -ENOMEM;
    }
    *ret_count = rows.size / sizeof **ret_rows;
    *ret_rows = (gmp_entry_times *)rows.block;
    if (*ret_count > 0)
        qsort(*ret_rows, *ret_count, sizeof **ret_rows, compare_rows);
    return 0;
}
