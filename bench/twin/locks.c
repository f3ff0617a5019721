/* locks.c: small programs whose goroutines share state. */
#include "twin.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

enum { POOL_SIZE = 20 };

struct connection {
    int64_t queries;
};

struct waiter {
    gmp_chan *granted;
    struct waiter *next;
};

struct pool {
    gmp_mutex lock;
    struct connection *idle[POOL_SIZE];
    int idle_count;
    struct waiter *first, *last;
    int64_t transactions;
};

static struct connection *get_connection(struct pool *pool)
{
    struct connection *connection;

    gmp_mutex_lock(&pool->lock);
    if (pool->idle_count > 0) {
        connection = pool->idle[--pool->idle_count];
        gmp_mutex_unlock(&pool->lock);
        return connection;
    }

    struct waiter waiter = {.granted = new_chan(sizeof(struct connection *), 1)};
    *(pool->first ? &pool->last->next : &pool->first) = &waiter;
    pool->last = &waiter;
    gmp_mutex_unlock(&pool->lock);

    MUST(gmp_chan_recv_until(waiter.granted, &connection, gmp_now() + 60 * GMP_SECOND));
    gmp_chan_free(waiter.granted);
    return connection;
}

static void put_connection(struct pool *pool, struct connection *connection)
{
    gmp_mutex_lock(&pool->lock);
    struct waiter *waiter = pool->first;
    if (waiter) {
        pool->first = waiter->next;
        MUST(gmp_chan_send(waiter->granted, &connection));
    } else {
        pool->idle[pool->idle_count++] = connection;
    }
    gmp_mutex_unlock(&pool->lock);
}

static int64_t transact(void *context, int64_t handler)
{
    struct pool *pool = context;
    int64_t sum = 0, n = pool->transactions;

    for (int64_t i = 0; i < n; i++) {
        struct connection *connection = get_connection(pool);

        for (int64_t query = 0, queries = 1 + pick(handler * n + i, 3); query < queries; query++) {
            sum += fetch(i + query);
            connection->queries++;
        }
        put_connection(pool, connection);
    }
    return sum;
}

struct result run_dbpool(int64_t n)
{
    enum { HANDLERS = 100 };
    struct connection connections[POOL_SIZE] = {0};
    struct pool pool = {.transactions = n};

    for (int i = 0; i < POOL_SIZE; i++)
        put_connection(&pool, &connections[i]);

    int64_t start = gmp_now();
    int64_t total = sum_over(HANDLERS, transact, &pool);
    for (int i = 0; i < POOL_SIZE; i++)
        total += connections[i].queries;
    return ns_per(gmp_now() - start, HANDLERS * n, total);
}

enum { TELLERS = 32, ACCOUNTS = 512, AUDIT_EVERY = 5000 };

struct ledger {
    gmp_rwlock books;
    struct {
        gmp_mutex lock;
        int64_t balance;
    } accounts[ACCOUNTS];
    int64_t transfers;
};

static void transfer(struct ledger *ledger, int64_t id)
{
    int64_t from = pick(id, ACCOUNTS), to = (from + 1 + pick(id + 1, ACCOUNTS - 1)) % ACCOUNTS;
    gmp_mutex *low = &ledger->accounts[MIN(from, to)].lock, *high = &ledger->accounts[MAX(from, to)].lock;

    gmp_rwlock_read_lock(&ledger->books);
    gmp_mutex_lock(low);
    gmp_mutex_lock(high);
    int64_t amount = id % 100;
    if (id % 32 == 0)
        amount += fetch(id) % 100;
    ledger->accounts[from].balance -= amount;
    ledger->accounts[to].balance += amount;
    gmp_mutex_unlock(high);
    gmp_mutex_unlock(low);
    gmp_rwlock_read_unlock(&ledger->books);
}

static int64_t audit(struct ledger *ledger)
{
    int64_t sum = 0;

    gmp_rwlock_write_lock(&ledger->books);
    for (int i = 0; i < ACCOUNTS; i++)
        sum += ledger->accounts[i].balance;
    gmp_rwlock_write_unlock(&ledger->books);
    return sum;
}

static int64_t serve_counter(void *context, int64_t teller)
{
    struct ledger *ledger = context;
    int64_t sum = 0, n = ledger->transfers;

    for (int64_t id = teller * n; id < (teller + 1) * n; id++) {
        transfer(ledger, id);
        if (pick(id, AUDIT_EVERY) == 0)
            sum += 1 + audit(ledger);
    }
    return sum;
}

struct result run_bank(int64_t n)
{
    struct ledger ledger = {.transfers = n};
    int64_t start = gmp_now();
    int64_t total = sum_over(TELLERS, serve_counter, &ledger);

    for (int i = 0; i < ACCOUNTS; i++)
        total += ledger.accounts[i].balance * ledger.accounts[i].balance;
    return ns_per(gmp_now() - start, TELLERS * n, total);
}

enum { TARGETS = 1000, MOST_INPUTS = 3, JOBS = 8 };

struct target {
    struct graph *graph;
    gmp_once started;
    gmp_chan *done;
    int64_t digest;
};

struct graph {
    struct target targets[TARGETS];
    gmp_semaphore *jobs;
    int64_t seed;
};

static void compile(void *arg);

static void start_target(void *target)
{
    MUST(gmp_go(compile, target));
}

static void require(struct target *target)
{
    gmp_once_do(&target->started, start_target, target);
}

static int64_t await_digest(const struct target *target)
{
    gmp_chan_recv(target->done, NULL);
    return target->digest;
}

static void compile(void *arg)
{
    struct target *target = arg, *inputs[MOST_INPUTS];
    struct graph *graph = target->graph;
    int64_t t = target - graph->targets, count = MIN(t, MOST_INPUTS), key = t;

    for (int64_t i = 0; i < count; i++) {
        inputs[i] = &graph->targets[pick(graph->seed + t * MOST_INPUTS + i, t)];
        require(inputs[i]);
    }
    for (int64_t i = 0; i < count; i++)
        key += await_digest(inputs[i]);
    MUST(gmp_semaphore_acquire(graph->jobs));
    target->digest = fetch(key);
    gmp_semaphore_release(graph->jobs, 1);
    MUST(gmp_chan_close(target->done));
}

struct result run_build(int64_t n)
{
    gmp_semaphore jobs = {0};
    int64_t sum = 0, start = gmp_now();

    gmp_semaphore_release(&jobs, JOBS);
    for (int64_t built = 0; built < n * TARGETS; built += TARGETS) {
        struct graph *graph = allocate(1, sizeof *graph);

        graph->jobs = &jobs;
        graph->seed = built;
        for (int t = 0; t < TARGETS; t++)
            graph->targets[t] = (struct target){.graph = graph, .done = new_chan(0, 0)};
        for (int t = TARGETS - 1; t >= 0; t--)
            require(&graph->targets[t]);
        for (int t = 0; t < TARGETS; t++)
            sum += await_digest(&graph->targets[t]);
        for (int t = 0; t < TARGETS; t++)
            gmp_chan_free(graph->targets[t].done);
        free(graph);
    }
    return ns_per(gmp_now() - start, n * TARGETS, sum);
}

enum { SHARDS = 8, FOLLOWERS = 4, PROPOSERS = 6 };

struct ack {
    int64_t follower, length;
};

struct shard {
    gmp_mutex lock;
    gmp_cond advanced;
    int64_t *entries, length, committed, state;

    gmp_chan *proposed, *inboxes[FOLLOWERS], *acks;
    gmp_waitgroup nodes;
    int64_t proposals;
};

static void offer(gmp_chan *channel, const void *elem)
{
    gmp_chan_send_until(channel, elem, 0);
}

static int64_t propose_often(void *context, int64_t client)
{
    struct shard *shard = context;

    for (int64_t i = 0; i < shard->proposals; i++) {
        gmp_mutex_lock(&shard->lock);
        shard->entries[shard->length++] = client * shard->proposals + i;
        offer(shard->proposed, NULL);
        for (int64_t length = shard->length; shard->committed < length;)
            MUST(gmp_cond_wait(&shard->advanced, &shard->lock));
        gmp_mutex_unlock(&shard->lock);
    }
    return 0;
}

static void replicate(struct shard *shard)
{
    gmp_mutex_lock(&shard->lock);
    int64_t length = shard->length;
    gmp_mutex_unlock(&shard->lock);
    for (int i = 0; i < FOLLOWERS; i++)
        offer(shard->inboxes[i], &length);
}

static void apply(struct shard *shard, int64_t length)
{
    gmp_mutex_lock(&shard->lock);
    for (; shard->committed < length; shard->committed++)
        shard->state += crunch(shard->entries[shard->committed], 20);
    gmp_cond_broadcast(&shard->advanced);
    gmp_mutex_unlock(&shard->lock);
}

static void lead(void *arg)
{
    enum { PROPOSAL, HEARTBEAT, ACK, CASES };
    struct shard *shard = arg;
    gmp_chan *heartbeat = gmp_ticker(5 * GMP_MILLISECOND);
    int64_t matched[FOLLOWERS] = {0};
    struct ack ack;
    gmp_case cases[CASES] = {
        [PROPOSAL] = {.chan = shard->proposed, .op = GMP_RECV},
        [HEARTBEAT] = {.chan = heartbeat, .op = GMP_RECV},
        [ACK] = {.chan = shard->acks, .op = GMP_RECV, .elem = &ack},
    };

    if (!heartbeat)
        fail("gmp_ticker", -errno);
    for (int chosen; chosen = MUST(gmp_select(cases, CASES, GMP_FOREVER)), !cases[chosen].closed;) {
        if (chosen != ACK) {
            replicate(shard);
            continue;
        }

        int votes = 0;
        matched[ack.follower] = ack.length;
        for (int i = 0; i < FOLLOWERS; i++)
            votes += matched[i] >= ack.length;
        if (votes >= FOLLOWERS / 2 && ack.length > shard->committed)
            apply(shard, ack.length);
    }
    for (int i = 0; i < FOLLOWERS; i++)
        MUST(gmp_chan_close(shard->inboxes[i]));
    gmp_chan_free(heartbeat);
    gmp_waitgroup_done(&shard->nodes);
}

static int64_t follow_leader(void *context, int64_t self)
{
    const struct shard *shard = context;

    for (struct ack ack = {.follower = self};;) {
        int r = gmp_chan_recv_until(shard->inboxes[self], &ack.length, gmp_now() + 60 * GMP_SECOND);

        if (r == -EPIPE)
            return 0;
        if (r < 0)
            fail("waiting for the leader", r);
        offer(shard->acks, &ack);
    }
}

static void run_followers(void *arg)
{
    struct shard *shard = arg;

    sum_over(FOLLOWERS, follow_leader, shard);
    gmp_waitgroup_done(&shard->nodes);
}

static int64_t run_shard(void *count, int64_t number)
{
    int64_t n = *(int64_t *)count;
    struct shard shard = {
        .entries = allocate((size_t)n * PROPOSERS, sizeof(int64_t)),
        .proposed = new_chan(0, 1),
        .acks = new_chan(sizeof(struct ack), 256),
        .proposals = n,
    };

    (void)number;
    for (int i = 0; i < FOLLOWERS; i++)
        shard.inboxes[i] = int_chan(64);
    gmp_waitgroup_add(&shard.nodes, 2);
    MUST(gmp_go(run_followers, &shard));
    MUST(gmp_go(lead, &shard));
    sum_over(PROPOSERS, propose_often, &shard);
    MUST(gmp_chan_close(shard.proposed));
    gmp_waitgroup_wait(&shard.nodes);

    for (int i = 0; i < FOLLOWERS; i++)
        gmp_chan_free(shard.inboxes[i]);
    gmp_chan_free(shard.acks);
    gmp_chan_free(shard.proposed);
    free(shard.entries);
    return shard.state;
}

struct result run_raft(int64_t n)
{
    int64_t start = gmp_now();
    int64_t total = sum_over(SHARDS, run_shard, &n);

    return ns_per(gmp_now() - start, n * SHARDS * PROPOSERS, total);
}
