/* untuned_channels.c: the untuned workloads on channels. Tune nothing on these. */
#include "twin.h"

#include <stdbool.h>
#include <stdlib.h>

enum { TABLES = 48 };

struct row {
    int64_t key, value;
};

struct table_range {
    int64_t first, tables, rows;
    gmp_chan *out;
};

static void scan_table(int64_t table, int64_t n, gmp_chan *out)
{
    struct row row = {0, table};

    for (int64_t i = 0; i < n; i++) {
        row.key += 1 + pick(table * n + i, 512);
        MUST(gmp_chan_send(out, &row));
    }
}

static bool next_row(gmp_chan *rows, struct row *ret)
{
    return gmp_chan_recv(rows, ret) == 0;
}

static void merge_rows(gmp_chan *older, gmp_chan *newer, gmp_chan *out)
{
    struct row a, b;
    bool more_a = next_row(older, &a), more_b = next_row(newer, &b);

    while (more_a || more_b) {
        if (more_a && (!more_b || a.key < b.key)) {
            MUST(gmp_chan_send(out, &a));
            more_a = next_row(older, &a);
            continue;
        }
        if (more_a && a.key == b.key)
            more_a = next_row(older, &a);
        MUST(gmp_chan_send(out, &b));
        more_b = next_row(newer, &b);
    }
}

static void produce_rows(void *arg);

/* The caller frees the channel once it has seen it closed. */
static gmp_chan *sorted_rows(int64_t first, int64_t tables, int64_t n)
{
    struct table_range *range = allocate(1, sizeof *range);
    gmp_chan *out = new_chan(sizeof(struct row), 16);

    *range = (struct table_range){first, tables, n, out};
    MUST(gmp_go(produce_rows, range));
    return out;
}

static void produce_rows(void *arg)
{
    struct table_range *range = arg;
    int64_t half = range->tables / 2;

    if (half > 0) {
        gmp_chan *older = sorted_rows(range->first, half, range->rows);
        gmp_chan *newer = sorted_rows(range->first + half, range->tables - half, range->rows);

        merge_rows(older, newer, range->out);
        gmp_chan_free(older);
        gmp_chan_free(newer);
    } else {
        scan_table(range->first, range->rows, range->out);
    }
    MUST(gmp_chan_close(range->out));
    free(range);
}

struct result run_compact(int64_t n)
{
    int64_t digest = 0, start = gmp_now();
    gmp_chan *rows = sorted_rows(0, TABLES, n);

    for (struct row row; next_row(rows, &row);)
        digest = crunch(digest + row.key + row.value, 1);
    gmp_chan_free(rows);
    return ns_per(gmp_now() - start, TABLES * n, digest);
}

enum { OPERATORS = 4, SETTINGS_EACH = 12, SETTINGS = OPERATORS * SETTINGS_EACH, SERVICES = 300, WATCHED = 3 };

struct setting {
    gmp_mutex lock;
    int64_t value, watchers;
    gmp_chan *changed;
    gmp_waitgroup applied;
};

struct subscription {
    struct setting *settings[WATCHED];
    gmp_case cases[WATCHED + 1]; /* the last is for shutdown */
};

struct registry {
    struct setting settings[SETTINGS];
    struct subscription services[SERVICES];
    gmp_chan *quit;
    int64_t changes;
};

static void roll_out(struct setting *setting, int64_t value)
{
    gmp_waitgroup_add(&setting->applied, setting->watchers);
    gmp_mutex_lock(&setting->lock);
    gmp_chan *old = setting->changed;
    setting->value = value;
    setting->changed = new_chan(0, 0);
    gmp_mutex_unlock(&setting->lock);
    MUST(gmp_chan_close(old));
    gmp_waitgroup_wait(&setting->applied);
    gmp_chan_free(old); /* every watcher has moved to the new one */
}

static int64_t follow_settings(void *context, int64_t service)
{
    struct subscription *mine = &((struct registry *)context)->services[service];
    int64_t sum = 0;

    for (int which; (which = MUST(gmp_select(mine->cases, WATCHED + 1, GMP_FOREVER))) < WATCHED;) {
        struct setting *setting = mine->settings[which];

        gmp_mutex_lock(&setting->lock);
        sum += setting->value;
        mine->cases[which].chan = setting->changed;
        gmp_mutex_unlock(&setting->lock);
        gmp_waitgroup_done(&setting->applied);
    }
    return sum;
}

static int64_t change_settings(void *context, int64_t who)
{
    struct registry *registry = context;

    for (int64_t id = who * registry->changes; id < (who + 1) * registry->changes; id++)
        roll_out(&registry->settings[who * SETTINGS_EACH + pick(id, SETTINGS_EACH)], crunch(id, 20));
    return 0;
}

static void operate(void *arg)
{
    struct registry *registry = arg;

    sum_over(OPERATORS, change_settings, registry);
    MUST(gmp_chan_close(registry->quit));
}

static void subscribe(struct registry *registry, int64_t service)
{
    struct subscription *mine = &registry->services[service];
    const int64_t third = SETTINGS / WATCHED;

    for (int k = 0; k < WATCHED; k++) {
        struct setting *setting = &registry->settings[k * third + pick(service * WATCHED + k, third)];

        setting->watchers++;
        mine->settings[k] = setting;
        mine->cases[k] = (gmp_case){.chan = setting->changed, .op = GMP_RECV};
    }
    mine->cases[WATCHED] = (gmp_case){.chan = registry->quit, .op = GMP_RECV};
}

struct result run_watch(int64_t n)
{
    struct registry registry = {.quit = new_chan(0, 0), .changes = n};
    int64_t start = gmp_now();

    for (int i = 0; i < SETTINGS; i++)
        registry.settings[i].changed = new_chan(0, 0);
    for (int i = 0; i < SERVICES; i++)
        subscribe(&registry, i);
    MUST(gmp_go(operate, &registry));

    int64_t total = sum_over(SERVICES, follow_settings, &registry);
    for (int i = 0; i < SETTINGS; i++)
        gmp_chan_free(registry.settings[i].changed);
    gmp_chan_free(registry.quit);
    return ns_per(gmp_now() - start, OPERATORS * n, total);
}
