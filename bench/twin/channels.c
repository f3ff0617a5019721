/* channels.c: workloads that pass values between goroutines. */
#include "twin.h"

struct table {
    gmp_chan *ping, *pong;
};

static void return_balls(void *arg)
{
    struct table table = *(struct table *)arg;

    for (int64_t v; gmp_chan_recv(table.ping, &v) == 0;) {
        v++;
        MUST(gmp_chan_send(table.pong, &v));
    }
}

struct result run_pingpong(int64_t n)
{
    struct table table = {int_chan(0), int_chan(0)};

    MUST(gmp_go(return_balls, &table));

    int64_t v = 0, start = gmp_now();
    for (int64_t i = 0; i < n; i++) {
        MUST(gmp_chan_send(table.ping, &v));
        MUST(gmp_chan_recv(table.pong, &v));
    }
    return ns_per(gmp_now() - start, n, v);
}

struct producer {
    gmp_chan *channel;
    int64_t first, step, limit;
    gmp_waitgroup *done; /* or NULL */
};

static void produce(void *arg)
{
    struct producer producer = *(struct producer *)arg;

    for (int64_t v = producer.first; v < producer.limit; v += producer.step)
        MUST(gmp_chan_send(producer.channel, &v));
    if (producer.done)
        gmp_waitgroup_done(producer.done);
}

static void close_when_produced(void *arg)
{
    const struct producer *producer = arg;

    gmp_waitgroup_wait(producer->done);
    MUST(gmp_chan_close(producer->channel));
}

static int64_t consume(void *channel, int64_t i)
{
    int64_t sum = 0;

    (void)i;
    for (int64_t v; gmp_chan_recv(channel, &v) == 0;)
        sum += v;
    return sum;
}

struct result run_mpmc(int64_t n)
{
    enum { SIDE = 8 };
    gmp_chan *channel = int_chan(1024);
    struct producer producers[SIDE];
    gmp_waitgroup produced = {0};
    int64_t start = gmp_now();

    for (int p = 0; p < SIDE; p++) {
        producers[p] = (struct producer){channel, p, SIDE, n, &produced};
        gmp_waitgroup_add(&produced, 1);
        MUST(gmp_go(produce, &producers[p]));
    }
    MUST(gmp_go(close_when_produced, &producers[0]));

    int64_t total = sum_over(SIDE, consume, channel);
    return ns_per(gmp_now() - start, n, total);
}

struct result run_select(int64_t n)
{
    enum { WAYS = 4 };
    static struct producer producers[WAYS];
    gmp_case cases[WAYS];
    int64_t v, sum = 0, start = gmp_now();

    for (int p = 0; p < WAYS; p++) {
        producers[p] = (struct producer){int_chan(64), p, WAYS, n, NULL};
        cases[p] = (gmp_case){.chan = producers[p].channel, .op = GMP_RECV, .elem = &v};
        MUST(gmp_go(produce, &producers[p]));
    }
    for (int64_t i = 0; i < n; i++) {
        MUST(gmp_select(cases, WAYS, GMP_FOREVER));
        sum += v;
    }
    return ns_per(gmp_now() - start, n, sum);
}
