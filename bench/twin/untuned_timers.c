/* untuned_timers.c: the untuned workloads that act when input pauses. Tune nothing on these. */
#include "twin.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { AUTHORS = 4000, LONGEST_BURST = 8 };

struct revision {
    int64_t number, digest;
};

struct document {
    gmp_chan *edits, *saved;
};

static void debounce(void *arg)
{
    const struct document *document = arg;
    struct revision current = {0};
    int64_t edit, quiet = GMP_FOREVER;

    for (int r; (r = gmp_chan_recv_until(document->edits, &edit, quiet)) != -EPIPE;) {
        if (r == -ETIMEDOUT) {
            MUST(gmp_chan_send(document->saved, &current));
            quiet = GMP_FOREVER;
        } else {
            MUST(r);
            current = (struct revision){current.number + 1, crunch(current.digest + edit, 5)};
            quiet = gmp_now() + GMP_MILLISECOND;
        }
    }
    MUST(gmp_chan_close(document->saved));
}

static int64_t type_bursts(void *count, int64_t author)
{
    struct document document = {int_chan(LONGEST_BURST), new_chan(sizeof(struct revision), LONGEST_BURST)};
    struct revision last = {0};
    int64_t sum = 0, typed = 0, n = *(int64_t *)count;

    MUST(gmp_go(debounce, &document));
    for (int64_t id = author * n; id < (author + 1) * n; id++) {
        for (int64_t left = 1 + pick(id, LONGEST_BURST); left > 0; left--, typed++)
            MUST(gmp_chan_send(document.edits, &id));
        while (last.number < typed)
            MUST(gmp_chan_recv(document.saved, &last));
        sum += last.digest;
    }
    MUST(gmp_chan_close(document.edits));
    gmp_chan_recv(document.saved, NULL);
    gmp_chan_free(document.edits);
    gmp_chan_free(document.saved);
    return sum;
}

struct result run_autosave(int64_t n)
{
    int64_t start = gmp_now();
    int64_t total = sum_over(AUTHORS, type_bursts, &n);

    return ns_per(gmp_now() - start, AUTHORS * n, total);
}

enum { CUSTOMERS = 6, LARGEST_ORDER = 200, MOST_WORKERS = 128 };

struct order {
    _Atomic int64_t sum;
    gmp_waitgroup pending;
};

struct item {
    struct order *order;
    int64_t id;
};

struct pool {
    gmp_chan *items, *slots;
    gmp_waitgroup workers;
    int64_t orders;
};

struct worker {
    struct pool *pool;
    struct item first;
};

static void work(void *arg)
{
    struct worker *worker = arg;
    struct pool *pool = worker->pool;
    struct item item = worker->first;

    free(worker);
    do {
        item.order->sum += pick(item.id, 4) == 0 ? fetch(item.id) : crunch(item.id, 40);
        gmp_waitgroup_done(&item.order->pending);
    } while (gmp_chan_recv_until(pool->items, &item, gmp_now() + GMP_MILLISECOND) == 0);
    MUST(gmp_chan_recv(pool->slots, NULL));
    gmp_waitgroup_done(&pool->workers);
}

static void submit(struct pool *pool, struct item item)
{
    if (gmp_chan_send_until(pool->items, &item, 0) == 0)
        return;

    gmp_case cases[] = {{.chan = pool->items, .op = GMP_SEND, .elem = &item},
                        {.chan = pool->slots, .op = GMP_SEND}};
    if (MUST(gmp_select(cases, 2, GMP_FOREVER)) == 0)
        return;

    struct worker *worker = allocate(1, sizeof *worker);
    *worker = (struct worker){pool, item};
    gmp_waitgroup_add(&pool->workers, 1);
    MUST(gmp_go(work, worker));
}

static int64_t place_orders(void *context, int64_t client)
{
    struct pool *pool = context;
    struct order order = {0};

    for (int64_t id = client * pool->orders; id < (client + 1) * pool->orders; id++) {
        int64_t size = 1 + pick(id, LARGEST_ORDER);

        gmp_waitgroup_add(&order.pending, size);
        for (int64_t i = 0; i < size; i++)
            submit(pool, (struct item){&order, id * LARGEST_ORDER + i});
        gmp_waitgroup_wait(&order.pending);
    }
    return order.sum;
}

struct result run_elastic(int64_t n)
{
    struct pool pool = {
        .items = new_chan(sizeof(struct item), 0), .slots = new_chan(0, MOST_WORKERS), .orders = n};
    int64_t start = gmp_now();
    int64_t total = sum_over(CUSTOMERS, place_orders, &pool);

    MUST(gmp_chan_close(pool.items));
    gmp_waitgroup_wait(&pool.workers);
    gmp_chan_free(pool.items);
    gmp_chan_free(pool.slots);
    return ns_per(gmp_now() - start, CUSTOMERS * n, total);
}
