/* goroutines.c: workloads that start, switch, lock and park goroutines. */
#include "twin.h"

#include <err.h>
#include <stdatomic.h>

static struct {
    _Atomic int64_t sum;
    gmp_waitgroup done;
} spawned;

static void add_index(void *index)
{
    spawned.sum += (intptr_t)index;
    gmp_waitgroup_done(&spawned.done);
}

struct result run_spawn(int64_t n)
{
    int64_t start = gmp_now();

    gmp_waitgroup_add(&spawned.done, n);
    for (intptr_t i = 0; i < n; i++)
        MUST(gmp_go(add_index, (void *)i));
    gmp_waitgroup_wait(&spawned.done);
    return ns_per(gmp_now() - start, n, spawned.sum);
}

static int64_t offset_index(void *first, int64_t i)
{
    return *(int64_t *)first + i;
}

struct result run_churn(int64_t n)
{
    enum { BATCH = 100 };
    int64_t sum = 0, start = gmp_now();

    for (int64_t first = 0; first < n; first += BATCH)
        sum += sum_over(n - first < BATCH ? n - first : BATCH, offset_index, &first);
    return ns_per(gmp_now() - start, n, sum);
}

enum { FAN_OUT = 10 };

struct node {
    gmp_chan *out;
    int64_t first, size;
};

static void skynet_node(void *arg)
{
    const struct node *node = arg;

    if (node->size == 1) {
        MUST(gmp_chan_send(node->out, &node->first));
        return;
    }

    gmp_chan *in = int_chan(FAN_OUT);
    struct node children[FAN_OUT];
    int64_t size = node->size / FAN_OUT, sum = 0;

    for (int i = 0; i < FAN_OUT; i++) {
        children[i] = (struct node){in, node->first + i * size, size};
        MUST(gmp_go(skynet_node, &children[i]));
    }
    for (int i = 0; i < FAN_OUT; i++) {
        int64_t part;
        MUST(gmp_chan_recv(in, &part));
        sum += part;
    }
    gmp_chan_free(in);
    MUST(gmp_chan_send(node->out, &sum));
}

struct result run_skynet(int64_t n)
{
    for (int64_t rest = n; rest != 1; rest /= FAN_OUT)
        if (rest % FAN_OUT)
            errx(1, "skynet needs a power of 10");

    int64_t sum, start = gmp_now();
    struct node root = {int_chan(1), 0, n};

    MUST(gmp_go(skynet_node, &root));
    MUST(gmp_chan_recv(root.out, &sum));
    gmp_chan_free(root.out);
    return millis(gmp_now() - start, sum);
}

static int64_t yield_often(void *times, int64_t i)
{
    int64_t count = 0;

    (void)i;
    for (int64_t n = *(int64_t *)times; count < n; count++)
        gmp_yield();
    return count;
}

struct result run_yield(int64_t n)
{
    enum { WORKERS = 1000 };
    int64_t start = gmp_now();
    int64_t total = sum_over(WORKERS, yield_often, &n);

    return ns_per(gmp_now() - start, WORKERS * n, total);
}

struct counter {
    gmp_mutex lock;
    int64_t count, increments;
};

static int64_t increment_often(void *context, int64_t i)
{
    struct counter *counter = context;

    (void)i;
    for (int64_t left = counter->increments; left > 0; left--) {
        gmp_mutex_lock(&counter->lock);
        counter->count++;
        gmp_mutex_unlock(&counter->lock);
    }
    return 0;
}

struct result run_mutex(int64_t n)
{
    enum { WORKERS = 64 };
    struct counter counter = {.increments = n};
    int64_t start = gmp_now();

    sum_over(WORKERS, increment_often, &counter);
    return ns_per(gmp_now() - start, WORKERS * n, counter.count);
}

enum { NAPS = 10 };

static int64_t nap_often(void *context, int64_t i)
{
    int64_t count = 0;

    (void)context;
    for (; count < NAPS; count++)
        MUST(gmp_sleep((1 + i % 10) * GMP_MILLISECOND));
    return count;
}

struct result run_sleep(int64_t n)
{
    int64_t before = cpu_time();
    int64_t total = sum_over(n, nap_often, NULL);
    struct result result = ns_per(cpu_time() - before, n * NAPS, total);

    result.unit = "cpu-ns";
    return result;
}

struct gate {
    gmp_chan *channel;
    _Atomic int64_t woken;
    gmp_waitgroup started, done;
};

static void wait_at_gate(void *arg)
{
    struct gate *gate = arg;
    int64_t nothing;

    gmp_waitgroup_done(&gate->started);
    gmp_chan_recv(gate->channel, &nothing);
    gate->woken++;
    gmp_waitgroup_done(&gate->done);
}

struct result run_parked(int64_t n)
{
    int64_t before = proc_status("VmRSS");
    struct gate gate = {.channel = int_chan(0)};

    gmp_waitgroup_add(&gate.started, n);
    gmp_waitgroup_add(&gate.done, n);
    for (int64_t i = 0; i < n; i++)
        MUST(gmp_go(wait_at_gate, &gate));
    gmp_waitgroup_wait(&gate.started);
    MUST(gmp_chan_close(gate.channel));
    gmp_waitgroup_wait(&gate.done);
    gmp_chan_free(gate.channel);

    int64_t grown = (proc_status("VmHWM") - before) * 1024;
    return (struct result){(double)grown / (double)n, "bytes", gate.woken};
}
