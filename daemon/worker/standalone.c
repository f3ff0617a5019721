#include "daemon/worker/standalone.h"

#include "base/cleanup.h"
#include "base/nearest.h"
#include "daemon/worker/messages.h"
#include "systemd/log.h"

#include <ev.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

enum { STALLED_READER_MS = 1000 };

struct session {
    struct ev_loop *loop;
    struct executor *executor;
    bool done; /* what the loop was run for has happened */
    int exit_code;

    char *directory;
    struct buffer backlog; /* encoded as follow-ups, the first job too */
    struct execution *execution;
    int64_t grace_ns;
    bool abandoned;
    bool stream_lost[2];
};

static volatile sig_atomic_t interruption;
static ev_async interrupted;

static void run_until_done(struct session *session)
{
    for (session->done = false; !session->done;)
        ev_run(session->loop, 0);
}

static void mark_done(void *context)
{
    struct session *session = context;

    session->done = true;
    ev_break(session->loop, EVBREAK_ONE);
}

static void fail(struct session *session, int exit_code)
{
    if (session->exit_code == 0)
        session->exit_code = exit_code;
}

static void report(struct session *session, const struct error *error)
{
    log_failure(LOG_ERR, error);
    fail(session, 1);
}

static void on_loaded(void *context, const struct error *failure)
{
    if (failure)
        report(context, failure);
    mark_done(context);
}

static void session_open(struct session *session, const struct executor_budget *budget, bool foreground)
{
    struct executor_options options = {.budget = *budget, .lock_fd = -1, .foreground = foreground};
    struct error error;

    session->loop = ev_default_loop(0);
    if (executor_new(session->loop, &options, &session->executor, &error) < 0)
        report(session, &error);
}

static void session_load(struct session *session, const struct executor_settings *settings,
                         struct standalone_hook hook)
{
    struct error error;

    if (session->exit_code != 0)
        return;
    if (executor_load(session->executor, settings, on_loaded, session, &error) < 0)
        report(session, &error);
    else
        run_until_done(session);
    if (session->exit_code == 0 && hook.loaded(hook.context, session->executor, &error) < 0)
        report(session, &error);
}

static int session_close(struct session *session)
{
    if (session->executor) {
        executor_stop(session->executor, mark_done, session);
        run_until_done(session);
    }
    executor_free(session->executor);
    buffer_free(&session->backlog);
    free(session->directory);
    return session->exit_code;
}

static void print_types(const struct executor *executor, struct buffer *text)
{
    const char *const *types;
    size_t count = executor_types(executor, &types);

    for (size_t i = 0; i < count; i++)
        buffer_printf(text, "%s%s", i > 0 ? ", " : "", types[i]);
}

int standalone_check(const struct executor_settings *settings, struct standalone_hook hook)
{
    struct session session = {0};

    session_open(&session, &(struct executor_budget){.cpus = 1, .procs = 1}, false);
    session_load(&session, settings, hook);
    if (session.exit_code == 0) {
        AUTO_BUFFER struct buffer types = {0};

        print_types(session.executor, &types);
        printf("job types: %s\n", buffer_string(&types));
    }
    return session_close(&session);
}

static void abandon(struct session *session, int exit_code)
{
    if (session->execution)
        execution_cancel(session->execution, session->abandoned ? 0 : session->grace_ns);
    session->abandoned = true;
    fail(session, exit_code);
}

static void on_signal(int signal)
{
    interruption = signal;
    ev_async_send(EV_DEFAULT_UC, &interrupted);
}

static void on_interrupted(struct ev_loop *loop, ev_async *watcher, int events)
{
    (void)loop, (void)events;
    abandon(watcher->data, EXIT_SIGNAL_BASE + interruption);
}

/* Not ev_signal, whose SA_RESTART would leave a write to a stalled reader uninterruptible. A signal that
 * was ignored, as under nohup, stays so. */
static void watch_signals(struct session *session)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};

    ev_async_init(&interrupted, on_interrupted);
    interrupted.data = session;
    ev_async_start(session->loop, &interrupted);
    for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
        struct sigaction old;

        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(signals[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
    signal(SIGPIPE, SIG_IGN);
}

/* Blocking here is the back-pressure. Once interrupted, it waits only for a reader that is still reading. */
static int write_all(int fd, const char *data, size_t size)
{
    bool must_poll = false;

    while (size > 0) {
        struct pollfd writable = {.fd = fd, .events = POLLOUT};

        if ((must_poll || interruption) && poll(&writable, 1, interruption ? STALLED_READER_MS : -1) == 0)
            return -EPIPE;

        ssize_t count = write(fd, data, interruption && size > PIPE_BUF ? PIPE_BUF : size);
        must_poll = count < 0;
        if (count < 0 && errno != EINTR && errno != EAGAIN)
            return -errno;
        if (count > 0) {
            data += count;
            size -= (size_t)count;
        }
    }
    return 0;
}

static void on_output(void *owner, enum execution_stream stream, const void *data, size_t size)
{
    struct session *session = owner;

    if (session->stream_lost[stream])
        return;

    int r = write_all(stream == EXECUTION_STDOUT ? STDOUT_FILENO : STDERR_FILENO, data, size);
    if (r == 0)
        return;
    session->stream_lost[stream] = true;
    if (r != -EPIPE)
        log_error("could not write the job's output: %s", strerror(-r));
    if (!interruption && !session->abandoned)
        abandon(session, r == -EPIPE ? EXIT_SIGNAL_BASE + SIGPIPE : 1);
}

static void on_finished(void *owner, const struct execution_result *result)
{
    struct session *session = owner;

    if (result->error && (!session->abandoned || result->outcome != EXECUTION_EXITED))
        log_error("%s", result->error);
    fail(session, result->exit_code);
    for (size_t i = 0; i < result->follow_up_count; i++)
        follow_up_encode(&session->backlog, &result->follow_ups[i]);
    session->execution = NULL;
    mark_done(session);
}

static void run_next(struct session *session, int64_t id)
{
    static const struct execution_events events = {.output = on_output, .finished = on_finished};
    struct message backlog = {.data = session->backlog.data, .size = session->backlog.size};
    struct execution_follow_up job = follow_up_decode(&backlog);
    struct execution_spec spec = {.id = id,
                                  .attempt = 1,
                                  .args = job.args,
                                  .directory = session->directory,
                                  .input = job.input,
                                  .input_size = job.input_size,
                                  .cpus = (double)INT_MAX}; /* the whole budget */

    if (session->backlog.failed ||
        execution_start(session->executor, &spec, &events, session, &session->execution) < 0) {
        log_error("out of memory");
        abandon(session, 1);
        return;
    }
    buffer_consume(&session->backlog, session->backlog.size - backlog.size);
    run_until_done(session);
}

static void refuse_type(struct session *session, const char *type)
{
    AUTO_BUFFER struct buffer known = {0};
    struct nearest search = {.typed = type};
    const char *const *types;
    struct error error;

    for (size_t i = executor_types(session->executor, &types); i > 0; i--)
        nearest_offer(&search, types[i - 1]);
    print_types(session->executor, &known);
    error_set(&error, 0, "unknown job type \"%s\"", type);
    if (search.best)
        error_hint(&error, "Did you mean \"%s\"?", search.best);
    else
        error_hint(&error, "Add its plugin with --plugin-dir. The types now are: %s", buffer_string(&known));
    report(session, &error);
}

static void queue_first_job(struct session *session, int argc, char **argv)
{
    AUTO_BUFFER struct buffer args = {0};

    session->directory = getcwd(NULL, 0);
    if (!session->directory) {
        log_error("could not find the current directory: %m");
        fail(session, 1);
        return;
    }
    for (int i = 0; i < argc; i++)
        buffer_append(&args, argv[i], strlen(argv[i]) + 1);
    follow_up_encode(&session->backlog, &(struct execution_follow_up){.args = {args.data, args.size}});
    session->backlog.failed |= args.failed;
}

int standalone_run(const struct executor_settings *settings, const struct executor_budget *budget,
                   int64_t grace_ns, int argc, char **argv, struct standalone_hook hook)
{
    struct session session = {.grace_ns = grace_ns};

    session_open(&session, budget, true);
    if (strcmp(argv[0], EXECUTION_COMMAND_TYPE) != 0) {
        session_load(&session, settings, hook);
        if (session.exit_code == 0 && !executor_has_type(session.executor, argv[0]))
            refuse_type(&session, argv[0]);
    }
    if (session.exit_code == 0) {
        watch_signals(&session);
        queue_first_job(&session, argc, argv);
    }
    for (int64_t id = 1; (session.backlog.size > 0 || session.backlog.failed) && !session.abandoned; id++)
        run_next(&session, id);
    return session_close(&session);
}
