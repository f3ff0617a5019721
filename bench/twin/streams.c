/* streams.c: small programs that serve streams of requests. */
#include "twin.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

struct block {
    int64_t padding[31], value;
};

struct transformation {
    int64_t number;
    gmp_chan *out;
};

struct source {
    gmp_chan *line;
    int64_t blocks;
};

static void transform(void *arg)
{
    struct transformation *job = arg;
    struct block block = {.value = crunch(job->number, 10 + pick(job->number, 100))};

    MUST(gmp_chan_send(job->out, &block));
    free(job);
}

static void start_blocks(void *arg)
{
    const struct source *source = arg;

    for (int64_t i = 0; i < source->blocks; i++) {
        struct transformation *job = allocate(1, sizeof *job);

        *job = (struct transformation){i, new_chan(sizeof(struct block), 1)};
        MUST(gmp_chan_send(source->line, &job->out));
        MUST(gmp_go(transform, job));
    }
    MUST(gmp_chan_close(source->line));
}

struct result run_ordered(int64_t n)
{
    struct source source = {new_chan(sizeof(gmp_chan *), 32), n};
    int64_t digest = 0, start = gmp_now();

    MUST(gmp_go(start_blocks, &source));
    for (gmp_chan *out; gmp_chan_recv(source.line, &out) == 0; gmp_chan_free(out)) {
        struct block block;

        MUST(gmp_chan_recv(out, &block));
        digest = crunch(digest + block.value, 1);
    }
    gmp_chan_free(source.line);
    return ns_per(gmp_now() - start, n, digest);
}

enum { USERS = 400, SESSION_LENGTH = 4 };

struct backend_call {
    int64_t command, value;
    bool hangs;
};

struct session {
    gmp_chan *commands, *replies;
};

static void call_backend(void *arg)
{
    struct backend_call *call = arg;

    if (call->hangs)
        gmp_sleep(3600 * GMP_SECOND);
    else
        call->value = crunch(call->command, 20);
}

static int64_t run_command(int64_t command)
{
    struct backend_call call = {.command = command, .hangs = pick(command, 16) == 0};
    gmp_group_options options = {.deadline = gmp_now() + (call.hangs ? GMP_MILLISECOND : 60 * GMP_SECOND)};
    gmp_group *group;

    MUST(gmp_group_start(&options, call_backend, &call, &group));
    int status = gmp_group_wait(group, GMP_FOREVER);
    gmp_group_release(group);
    return status == -ETIMEDOUT ? 1 : call.value;
}

static void keep_alive(void *arg)
{
    (void)arg;
    while (gmp_sleep(30 * GMP_SECOND) == 0)
        continue;
}

static void serve_session(void *arg)
{
    const struct session *session = arg;

    MUST(gmp_go(keep_alive, NULL));
    for (int64_t command; gmp_chan_recv(session->commands, &command) == 0;) {
        int64_t reply = run_command(command);

        if (gmp_chan_send(session->replies, &reply) < 0)
            return;
    }
}

static int64_t open_sessions(void *count, int64_t user)
{
    int64_t sum = 0, n = *(int64_t *)count;

    for (int64_t id = user * n; id < (user + 1) * n; id++) {
        struct session session = {int_chan(0), int_chan(0)};
        gmp_group *group;

        MUST(gmp_group_start(NULL, serve_session, &session, &group));
        for (int i = 0; i < SESSION_LENGTH; i++) {
            int64_t command = id * SESSION_LENGTH + i, reply;

            MUST(gmp_chan_send(session.commands, &command));
            MUST(gmp_chan_recv(session.replies, &reply));
            sum += reply;
        }
        MUST(gmp_group_cancel(group));
        gmp_group_wait(group, GMP_FOREVER);
        gmp_group_release(group);
        gmp_chan_free(session.commands);
        gmp_chan_free(session.replies);
    }
    return sum;
}

struct result run_sessions(int64_t n)
{
    int64_t start = gmp_now();
    int64_t total = sum_over(USERS, open_sessions, &n);

    return ns_per(gmp_now() - start, USERS * n, total);
}
