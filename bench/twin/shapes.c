/* shapes.c: workloads that combine several primitives in common patterns. */
#include "twin.h"

static void count_from_two(void *numbers)
{
    for (int64_t v = 2;; v++)
        MUST(gmp_chan_send(numbers, &v));
}

struct filter {
    gmp_chan *in, *out;
    int64_t prime;
};

static void drop_multiples(void *arg)
{
    const struct filter *filter = arg;

    for (int64_t v; gmp_chan_recv(filter->in, &v) == 0;)
        if (v % filter->prime != 0)
            MUST(gmp_chan_send(filter->out, &v));
}

struct result run_sieve(int64_t n)
{
    int64_t sum = 0, start = gmp_now();
    gmp_chan *last = int_chan(0);

    MUST(gmp_go(count_from_two, last));
    for (int64_t i = 0; i < n; i++) {
        struct filter *filter = allocate(1, sizeof *filter);

        *filter = (struct filter){.in = last, .out = int_chan(0)};
        MUST(gmp_chan_recv(filter->in, &filter->prime));
        MUST(gmp_go(drop_multiples, filter));
        sum += filter->prime;
        last = filter->out;
    }
    return millis(gmp_now() - start, sum);
}

struct branch {
    int64_t value; /* the argument, and then the result */
    gmp_waitgroup done;
};

static int64_t fibonacci(int64_t n);

static void take_branch(void *arg)
{
    struct branch *branch = arg;

    branch->value = fibonacci(branch->value);
    gmp_waitgroup_done(&branch->done);
}

static int64_t fibonacci(int64_t n)
{
    struct branch left = {.value = n - 1};

    if (n < 2)
        return n;
    gmp_waitgroup_add(&left.done, 1);
    MUST(gmp_go(take_branch, &left));

    int64_t right = fibonacci(n - 2);
    gmp_waitgroup_wait(&left.done);
    return left.value + right;
}

struct result run_forkjoin(int64_t n)
{
    int64_t start = gmp_now();
    int64_t sum = fibonacci(n);

    return millis(gmp_now() - start, sum);
}

struct request {
    int64_t seed;
    gmp_chan *reply;
};

struct service {
    gmp_chan *requests;
    int64_t calls;
};

static void serve(void *requests)
{
    for (struct request request; gmp_chan_recv(requests, &request) == 0;)
        MUST(gmp_chan_send(request.reply, &(int64_t){crunch(request.seed, 20)}));
}

static int64_t make_calls(void *context, int64_t client)
{
    const struct service *service = context;
    int64_t sum = 0, v;

    (void)client;
    for (int64_t i = 0; i < service->calls; i++) {
        struct request request = {i, int_chan(1)};

        MUST(gmp_chan_send(service->requests, &request));
        MUST(gmp_chan_recv_until(request.reply, &v, gmp_now() + 60 * GMP_SECOND));
        gmp_chan_free(request.reply);
        sum += v;
    }
    return sum;
}

struct result run_rpc(int64_t n)
{
    enum { CLIENTS = 200, SERVERS = 16 };
    struct service service = {new_chan(sizeof(struct request), 64), n};
    int64_t start = gmp_now();

    for (int i = 0; i < SERVERS; i++)
        MUST(gmp_go(serve, service.requests));

    int64_t total = sum_over(CLIENTS, make_calls, &service);
    return ns_per(gmp_now() - start, CLIENTS * n, total);
}

enum { SUBSCRIBERS = 1000 };
static gmp_chan *feeds[SUBSCRIBERS];

static void publish(void *count)
{
    for (int64_t v = 0; v < (intptr_t)count; v++)
        for (int i = 0; i < SUBSCRIBERS; i++)
            MUST(gmp_chan_send(feeds[i], (int64_t[8]){[7] = v}));
    for (int i = 0; i < SUBSCRIBERS; i++)
        MUST(gmp_chan_close(feeds[i]));
}

static int64_t subscribe(void *context, int64_t i)
{
    int64_t sum = 0;

    (void)context;
    for (int64_t message[8]; gmp_chan_recv(feeds[i], message) == 0;)
        sum += message[7];
    return sum;
}

struct result run_pubsub(int64_t n)
{
    int64_t start = gmp_now();

    for (int i = 0; i < SUBSCRIBERS; i++)
        feeds[i] = new_chan(sizeof(int64_t[8]), 8);
    MUST(gmp_go(publish, (void *)(intptr_t)n));

    int64_t total = sum_over(SUBSCRIBERS, subscribe, NULL);
    return ns_per(gmp_now() - start, SUBSCRIBERS * n, total);
}

enum { PARTIES = 256 };

struct barrier {
    gmp_mutex lock;
    gmp_cond opened;
    int64_t arrivals, rounds;
};

static int64_t meet_often(void *context, int64_t party)
{
    struct barrier *barrier = context;

    (void)party;
    for (int64_t round = 0; round < barrier->rounds; round++) {
        gmp_mutex_lock(&barrier->lock);
        if (++barrier->arrivals % PARTIES == 0)
            gmp_cond_broadcast(&barrier->opened);
        while (barrier->arrivals < (round + 1) * PARTIES)
            MUST(gmp_cond_wait(&barrier->opened, &barrier->lock));
        gmp_mutex_unlock(&barrier->lock);
    }
    return 0;
}

struct result run_barrier(int64_t n)
{
    struct barrier barrier = {.rounds = n};
    int64_t start = gmp_now();

    sum_over(PARTIES, meet_often, &barrier);
    return ns_per(gmp_now() - start, PARTIES * n, barrier.arrivals);
}

struct hedge {
    gmp_chan *answers, *never;
    int64_t value;
};

static void send_in_vain(void *arg)
{
    const struct hedge *hedge = arg;

    gmp_chan_send(hedge->never, &hedge->value);
}

/* The group's first goroutine is the last of the eight. */
static void start_copies(void *arg)
{
    const struct hedge *hedge = arg;

    for (int i = 0; i < 7; i++)
        MUST(gmp_go(send_in_vain, arg));
    MUST(gmp_chan_send(hedge->answers, &hedge->value));
}

static int64_t make_hedged_requests(void *count, int64_t client)
{
    int64_t sum = 0, v;

    (void)client;
    for (int64_t i = 0; i < *(int64_t *)count; i++) {
        struct hedge hedge = {int_chan(0), int_chan(0), i};
        gmp_group *group;

        MUST(gmp_group_start(NULL, start_copies, &hedge, &group));
        MUST(gmp_chan_recv(hedge.answers, &v));
        gmp_group_cancel(group);
        gmp_group_wait(group, GMP_FOREVER);
        gmp_group_release(group);
        gmp_chan_free(hedge.answers);
        gmp_chan_free(hedge.never);
        sum += v;
    }
    return sum;
}

struct result run_hedge(int64_t n)
{
    enum { CLIENTS = 50 };
    int64_t start = gmp_now();
    int64_t total = sum_over(CLIENTS, make_hedged_requests, &n);

    return ns_per(gmp_now() - start, CLIENTS * n, total);
}
