/* programs_messages.c: small programs whose goroutines pass messages. */
#include "twin.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/un.h>

enum { PARSERS = 8, BATCHERS = 4, DEPTH = 128, BATCH_SIZE = 100 };

struct batch {
    int length;
    int64_t events[BATCH_SIZE];
};

struct pipeline {
    gmp_chan *lines, *routes[BATCHERS], *batches;
    int64_t line_count;
};

static void send_lines(void *arg)
{
    const struct pipeline *pipeline = arg;

    for (int64_t line = 0; line < pipeline->line_count; line++)
        MUST(gmp_chan_send(pipeline->lines, &line));
    MUST(gmp_chan_close(pipeline->lines));
}

static int64_t parse_lines(void *context, int64_t parser)
{
    const struct pipeline *pipeline = context;

    (void)parser;
    for (int64_t line; gmp_chan_recv(pipeline->lines, &line) == 0;) {
        int64_t event = crunch(line, 20);

        MUST(gmp_chan_send(pipeline->routes[event % BATCHERS], &event));
    }
    return 0;
}

static void run_parsers(void *arg)
{
    const struct pipeline *pipeline = arg;

    sum_over(PARSERS, parse_lines, arg);
    for (int i = 0; i < BATCHERS; i++)
        MUST(gmp_chan_close(pipeline->routes[i]));
}

static int64_t batch_events(void *context, int64_t i)
{
    enum { EVENT, TICK, CASES };
    const struct pipeline *pipeline = context;
    gmp_chan *ticker = gmp_ticker(GMP_MILLISECOND);
    int64_t event;
    gmp_case cases[CASES] = {
        [EVENT] = {.chan = pipeline->routes[i], .op = GMP_RECV, .elem = &event},
        [TICK] = {.chan = ticker, .op = GMP_RECV},
    };

    if (!ticker)
        fail("gmp_ticker", -errno);
    for (bool open = true; open;) {
        struct batch *batch = allocate(1, sizeof *batch);

        batch->length = 0;
        for (bool due = false; open && !due && batch->length < BATCH_SIZE;) {
            if (MUST(gmp_select(cases, CASES, GMP_FOREVER)) == TICK)
                due = batch->length > 0;
            else if (cases[EVENT].closed)
                open = false;
            else
                batch->events[batch->length++] = event;
        }
        MUST(gmp_chan_send(pipeline->batches, &batch));
    }
    gmp_chan_free(ticker);
    return 0;
}

static void run_batchers(void *arg)
{
    const struct pipeline *pipeline = arg;

    sum_over(BATCHERS, batch_events, arg);
    MUST(gmp_chan_close(pipeline->batches));
}

struct result run_ingest(int64_t n)
{
    struct pipeline pipeline = {
        .lines = int_chan(DEPTH), .batches = new_chan(sizeof(struct batch *), BATCHERS), .line_count = n};

    for (int i = 0; i < BATCHERS; i++)
        pipeline.routes[i] = int_chan(DEPTH);

    int64_t sum = 0, start = gmp_now();
    MUST(gmp_go(send_lines, &pipeline));
    MUST(gmp_go(run_parsers, &pipeline));
    MUST(gmp_go(run_batchers, &pipeline));
    for (struct batch *batch; gmp_chan_recv(pipeline.batches, &batch) == 0; free(batch))
        for (int i = 0; i < batch->length; i++)
            sum += batch->events[i];
    return ns_per(gmp_now() - start, n, sum);
}

enum { ACTORS = 500, LETTERS = 2000 };

struct letter {
    int64_t id, hops, to;
    struct letter *next;
};

struct post {
    gmp_chan *mailboxes[ACTORS], *quit;
    gmp_waitgroup travelling;
    int64_t hops;
};

static void post_letters(void *arg)
{
    struct post *post = arg;

    for (int64_t id = 0; id < LETTERS; id++) {
        struct letter *letter = allocate(1, sizeof *letter);

        *letter = (struct letter){.id = id};
        MUST(gmp_chan_send(post->mailboxes[id % ACTORS], &letter));
    }
    gmp_waitgroup_wait(&post->travelling);
    MUST(gmp_chan_close(post->quit));
}

static int64_t act(void *context, int64_t self)
{
    enum { RECEIVE, SEND, QUIT, CASES };
    struct post *post = context;
    struct letter *letter, *outgoing, *first = NULL, *last = NULL;
    gmp_case cases[CASES] = {
        [RECEIVE] = {.chan = post->mailboxes[self], .op = GMP_RECV, .elem = &letter},
        [SEND] = {.op = GMP_SEND, .elem = &outgoing},
        [QUIT] = {.chan = post->quit, .op = GMP_RECV},
    };

    for (int64_t sum = 0;;) {
        struct letter *rest = first ? first->next : NULL;

        outgoing = first;
        cases[SEND].chan = first ? post->mailboxes[first->to] : NULL;
        switch (MUST(gmp_select(cases, CASES, GMP_FOREVER))) {
        case RECEIVE:
            sum += self;
            if (++letter->hops == post->hops) {
                free(letter);
                gmp_waitgroup_done(&post->travelling);
                break;
            }
            letter->to = (self + 1 + pick(letter->id * post->hops + letter->hops, ACTORS - 1)) % ACTORS;
            letter->next = NULL;
            *(first ? &last->next : &first) = letter;
            last = letter;
            break;
        case SEND:
            first = rest;
            break;
        default:
            return sum;
        }
    }
}

struct result run_actors(int64_t n)
{
    struct post post = {.quit = new_chan(0, 0), .hops = n};

    for (int i = 0; i < ACTORS; i++)
        post.mailboxes[i] = new_chan(sizeof(struct letter *), 2);

    int64_t start = gmp_now();
    gmp_waitgroup_add(&post.travelling, LETTERS);
    MUST(gmp_go(post_letters, &post));

    int64_t total = sum_over(ACTORS, act, &post);
    return ns_per(gmp_now() - start, LETTERS * n, total);
}

enum { WRITERS = 128, VERIFY_EVERY = 16, MOST_IN_GROUP = 64 };

struct record {
    int64_t value, padding[3];
};

struct append_request {
    int64_t value;
    gmp_chan *offset;
};

struct journal {
    int fd;
    gmp_chan *requests;
    int64_t appends;
};

static void commit(void *arg)
{
    const struct journal journal = *(const struct journal *)arg; /* this goroutine outlives the original */
    struct append_request group[MOST_IN_GROUP];
    struct record records[MOST_IN_GROUP] = {0};
    int64_t end = 0;

    while (gmp_chan_recv(journal.requests, &group[0]) == 0) {
        size_t count = 1;

        while (count < MOST_IN_GROUP && gmp_chan_recv_until(journal.requests, &group[count], 0) == 0)
            count++;
        for (size_t i = 0; i < count; i++)
            records[i].value = group[i].value;

        size_t size = count * sizeof *records;
        if ((size_t)MUST(gmp_pwrite(journal.fd, records, size, end)) != size)
            fail("gmp_pwrite", -ENOSPC);
        for (size_t i = 0; i < count; i++, end += (int64_t)sizeof *records)
            MUST(gmp_chan_send(group[i].offset, &end));
    }
}

static int64_t append_records(void *context, int64_t writer)
{
    const struct journal *journal = context;
    gmp_chan *placed = int_chan(1);
    struct record record;
    int64_t sum = 0, offset;

    for (int64_t i = 0; i < journal->appends; i++) {
        struct append_request request = {writer * journal->appends + i, placed};

        MUST(gmp_chan_send(journal->requests, &request));
        MUST(gmp_chan_recv(placed, &offset));
        if (i % VERIFY_EVERY == 0) {
            MUST(gmp_pread(journal->fd, &record, sizeof record, offset));
            sum += record.value;
        }
    }
    gmp_chan_free(placed);
    return sum;
}

struct result run_journal(int64_t n)
{
    FILE *file = tmpfile();

    if (!file)
        fail("tmpfile", -errno);

    struct journal journal = {fileno(file), new_chan(sizeof(struct append_request), WRITERS), n};
    int64_t start = gmp_now();
    MUST(gmp_go(commit, &journal));

    int64_t total = sum_over(WRITERS, append_records, &journal);
    struct result result = ns_per(gmp_now() - start, WRITERS * n, total);

    MUST(gmp_chan_close(journal.requests));
    fclose(file);
    return result;
}

enum { DIALLERS = 32 };

struct message {
    int64_t value, padding[15];
};

struct endpoint {
    int listener;
    struct sockaddr_un address;
    socklen_t address_length;
    int64_t calls;
};

static void receive_message(int fd, struct message *message)
{
    int64_t deadline = gmp_now() + 60 * GMP_SECOND;

    for (size_t have = 0; have < sizeof *message;) {
        ssize_t length = MUST(gmp_read_until(fd, (char *)message + have, sizeof *message - have, deadline));

        if (length == 0)
            fail("gmp_read_until", -ECONNRESET);
        have += (size_t)length;
    }
}

static void answer(void *arg)
{
    int fd = (int)(intptr_t)arg;
    struct message message;

    receive_message(fd, &message);
    message.value = crunch(message.value, 20);
    MUST(gmp_write_all(fd, &message, sizeof message));
    gmp_close(fd);
}

static void accept_calls(void *arg)
{
    const struct endpoint *endpoint = arg;
    int listener = endpoint->listener;

    for (int64_t left = DIALLERS * endpoint->calls; left > 0; left--) {
        intptr_t fd = MUST(gmp_accept(listener, NULL, NULL));

        MUST(gmp_go(answer, (void *)fd));
    }
    gmp_close(listener);
}

static int64_t dial_often(void *context, int64_t client)
{
    const struct endpoint *endpoint = context;
    struct message message = {0};
    int64_t sum = 0;

    (void)client;
    for (int64_t i = 0; i < endpoint->calls; i++) {
        int fd = MUST(gmp_socket(AF_UNIX, SOCK_STREAM, 0));

        MUST(gmp_connect(fd, (const struct sockaddr *)&endpoint->address, endpoint->address_length));
        message.value = i;
        MUST(gmp_write_all(fd, &message, sizeof message));
        receive_message(fd, &message);
        sum += message.value;
        gmp_close(fd);
    }
    return sum;
}

struct result run_dial(int64_t n)
{
    struct endpoint endpoint = {
        MUST(gmp_socket(AF_UNIX, SOCK_STREAM, 0)), {.sun_family = AF_UNIX}, sizeof endpoint.address, n};
    struct sockaddr *address = (struct sockaddr *)&endpoint.address;

    /* Given no name, the kernel picks an abstract one. */
    if (bind(endpoint.listener, address, sizeof(sa_family_t)) < 0 ||
        listen(endpoint.listener, SOMAXCONN) < 0 ||
        getsockname(endpoint.listener, address, &endpoint.address_length) < 0)
        fail("listen", -errno);

    int64_t start = gmp_now();
    MUST(gmp_go(accept_calls, &endpoint));

    int64_t total = sum_over(DIALLERS, dial_often, &endpoint);
    return ns_per(gmp_now() - start, DIALLERS * n, total);
}
