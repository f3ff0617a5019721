/* programs_sharing.c: small programs whose goroutines share memory. */
#include "twin.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_SHARDS = 16, POPULAR_KEYS = 1024 };

struct entry {
    gmp_once loaded;
    int64_t key, value;
};

struct cache {
    gmp_rwlock locks[CACHE_SHARDS];
    struct entry **entries;
    int64_t lookups;
};

static void load_entry(void *arg)
{
    struct entry *entry = arg;

    entry->value = fetch(entry->key);
}

static int64_t cache_get(struct cache *cache, int64_t key)
{
    gmp_rwlock *lock = &cache->locks[key % CACHE_SHARDS];

    gmp_rwlock_read_lock(lock);
    struct entry *entry = cache->entries[key];
    gmp_rwlock_read_unlock(lock);

    if (!entry) {
        gmp_rwlock_write_lock(lock);
        if (!cache->entries[key]) {
            cache->entries[key] = allocate(1, sizeof *entry);
            *cache->entries[key] = (struct entry){.key = key};
        }
        entry = cache->entries[key];
        gmp_rwlock_write_unlock(lock);
    }
    gmp_once_do(&entry->loaded, load_entry, entry);
    return entry->value;
}

static int64_t look_up_often(void *context, int64_t client)
{
    struct cache *cache = context;
    int64_t sum = 0, n = cache->lookups;

    for (int64_t i = 0; i < n; i++)
        sum += cache_get(cache, i + pick(client * n + i, POPULAR_KEYS));
    return sum;
}

struct result run_cache(int64_t n)
{
    enum { CLIENTS = 64 };
    size_t keys = (size_t)n + POPULAR_KEYS;
    struct cache cache = {.entries = allocate(keys, sizeof(struct entry *)), .lookups = n};

    memset(cache.entries, 0, keys * sizeof(struct entry *));

    int64_t start = gmp_now();
    int64_t total = sum_over(CLIENTS, look_up_often, &cache);
    return ns_per(gmp_now() - start, CLIENTS * n, total);
}

enum { PAGES = 2000, LINKS = 4, FETCHERS = 20 };

struct crawler {
    gmp_semaphore slots;
    _Atomic int64_t sum;
};

struct site {
    struct crawler *crawler;
    int64_t number;
    gmp_mutex lock;
    bool seen[PAGES];
    gmp_waitgroup visits;
};

struct visit {
    struct site *site;
    int64_t page;
};

static void follow(struct site *site, int64_t page);

static void visit_page(void *arg)
{
    struct visit *visit = arg;
    struct site *site = visit->site;

    MUST(gmp_semaphore_acquire(&site->crawler->slots));
    int64_t body = fetch(site->number * PAGES + visit->page + 1);
    gmp_semaphore_release(&site->crawler->slots, 1);

    site->crawler->sum += body;
    for (int link = 0; link < LINKS; link++)
        follow(site, pick(body + link, PAGES));
    free(visit);
    gmp_waitgroup_done(&site->visits);
}

static void follow(struct site *site, int64_t page)
{
    gmp_mutex_lock(&site->lock);
    bool known = site->seen[page];
    site->seen[page] = true;
    gmp_mutex_unlock(&site->lock);
    if (known)
        return;

    struct visit *visit = allocate(1, sizeof *visit);
    *visit = (struct visit){site, page};
    gmp_waitgroup_add(&site->visits, 1);
    MUST(gmp_go(visit_page, visit));
}

struct result run_crawl(int64_t n)
{
    struct crawler crawler = {0};
    int64_t start = gmp_now();

    gmp_semaphore_release(&crawler.slots, FETCHERS);
    for (int64_t number = 0; number < n; number++) {
        struct site site = {.crawler = &crawler, .number = number};

        follow(&site, 0);
        gmp_waitgroup_wait(&site.visits);
    }
    return ns_per(gmp_now() - start, n * PAGES, crawler.sum);
}

enum { WATCHERS = 4, WORKERS = 16, FAIL_EVERY = 32, RING_SIZE = 256 };

struct task {
    int64_t key;
    bool retried;
};

static struct {
    gmp_mutex lock;
    gmp_cond not_empty, not_full;
    struct task ring[RING_SIZE];
    int64_t head, tail;
    bool closed;
} queue;

static gmp_waitgroup unfinished;

static void put_task(struct task task)
{
    gmp_mutex_lock(&queue.lock);
    while (queue.tail - queue.head == RING_SIZE)
        MUST(gmp_cond_wait(&queue.not_full, &queue.lock));
    queue.ring[queue.tail++ % RING_SIZE] = task;
    gmp_cond_signal(&queue.not_empty);
    gmp_mutex_unlock(&queue.lock);
}

static bool take_task(struct task *ret)
{
    gmp_mutex_lock(&queue.lock);
    while (queue.head == queue.tail && !queue.closed)
        MUST(gmp_cond_wait(&queue.not_empty, &queue.lock));

    bool found = queue.head != queue.tail;
    if (found) {
        *ret = queue.ring[queue.head++ % RING_SIZE];
        gmp_cond_signal(&queue.not_full);
    }
    gmp_mutex_unlock(&queue.lock);
    return found;
}

static void close_queue(void)
{
    gmp_mutex_lock(&queue.lock);
    queue.closed = true;
    gmp_cond_broadcast(&queue.not_empty);
    gmp_mutex_unlock(&queue.lock);
}

static int64_t watch(void *count, int64_t watcher)
{
    int64_t n = *(int64_t *)count;

    for (int64_t i = 0; i < n; i++)
        put_task((struct task){.key = watcher * n + i});
    return 0;
}

static void feed_queue(void *count)
{
    sum_over(WATCHERS, watch, count);
    gmp_waitgroup_wait(&unfinished);
    close_queue();
}

/* Stands for Go's time.AfterFunc. */
static void retry_later(void *key)
{
    MUST(gmp_sleep(GMP_MILLISECOND));
    put_task((struct task){(intptr_t)key, true});
}

static int64_t work(void *context, int64_t worker)
{
    int64_t sum = 0;

    (void)context;
    (void)worker;
    for (struct task task; take_task(&task);) {
        if (task.key % FAIL_EVERY == 0 && !task.retried) {
            MUST(gmp_go(retry_later, (void *)(intptr_t)task.key));
            continue;
        }
        sum += crunch(task.key, 20);
        gmp_waitgroup_done(&unfinished);
    }
    return sum;
}

struct result run_workqueue(int64_t n)
{
    int64_t start = gmp_now();

    MUST(gmp_waitgroup_add(&unfinished, WATCHERS * n));
    MUST(gmp_go(feed_queue, &n));

    int64_t total = sum_over(WORKERS, work, NULL);
    return ns_per(gmp_now() - start, WATCHERS * n, total);
}

enum { PARTS = 12 };

struct query {
    int64_t number, parts[PARTS];
};

static int fetch_part(size_t i, void *arg)
{
    struct query *query = arg;

    query->parts[i] = fetch(query->number * PARTS + (int64_t)i);
    return gmp_cancelled() ? -ECANCELED : 0;
}

static void fetch_parts(void *query)
{
    MUST(gmp_for_each(PARTS, 4, fetch_part, query));
}

static int64_t handle_queries(void *count, int64_t handler)
{
    int64_t sum = 0;

    (void)handler;
    for (int64_t number = 0; number < *(int64_t *)count; number++) {
        struct query query = {.number = number};
        gmp_group_options options = {.deadline = gmp_now() + 60 * GMP_SECOND};
        gmp_group *group;

        MUST(gmp_group_start(&options, fetch_parts, &query, &group));
        MUST(gmp_group_wait(group, GMP_FOREVER));
        gmp_group_release(group);
        for (int i = 0; i < PARTS; i++)
            sum += query.parts[i];
    }
    return sum;
}

struct result run_gather(int64_t n)
{
    enum { HANDLERS = 32 };
    int64_t start = gmp_now();
    int64_t total = sum_over(HANDLERS, handle_queries, &n);

    return ns_per(gmp_now() - start, HANDLERS * n, total);
}
