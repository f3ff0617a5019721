/* directory.c: checking a job's directory without waiting for its file system, which may never answer.
 *
 * What the kernel's caches cannot confirm is left to a probe: a thread that shares nothing with the loop but
 * a socket for its verdict, so it can be left hanging. Requests for one directory share a probe.
 */
#include "daemon/control/client.h"

#include "base/cleanup.h"
#include "daemon/jobs/jobs.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>

enum { MAX_THREADS = 16, PATIENCE_SECONDS = 10 };

/* For how long a client's further jobs need no new look at the same directory. */
static const double TRUSTED_SECONDS = 1;

struct probe {
    TAILQ_ENTRY(probe) link;
    struct control *control;
    LIST_HEAD(, control_request) waiters;
    ev_io answer;      /* active once it has a thread */
    ev_timer patience; /* active until it is overdue */
    char path[];
};

struct errand {
    int fd;
    char path[];
};

struct verdict {
    int code;
    struct error error;
};

/* Looking up "." needs the right to enter, and RESOLVE_CACHED fails rather than ask the file system. */
static bool is_known_to_be_usable(const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_CACHED};
    char inside[PATH_MAX];

    if ((size_t)snprintf(inside, sizeof inside, "%s/.", path) >= sizeof inside)
        return false;
    AUTO_CLOSE int fd = (int)syscall(SYS_openat2, AT_FDCWD, inside, &how, sizeof how);
    return fd >= 0;
}

static void trust(struct client *client, const char *path)
{
    buffer_clear(&client->directory);
    buffer_append_string(&client->directory, path);
    client->directory_checked_at = ev_now(client->control->loop);
}

static bool is_trusted(struct client *client, const char *path)
{
    return ev_now(client->control->loop) - client->directory_checked_at < TRUSTED_SECONDS &&
           strcmp(buffer_string(&client->directory), path) == 0;
}

static void *run_errand(void *argument)
{
    AUTO_FREE struct errand *errand = argument;
    struct verdict verdict = {0};

    verdict.code = jobs_check_directory(errand->path, &verdict.error);
    send(errand->fd, &verdict, sizeof verdict, MSG_NOSIGNAL);
    close(errand->fd);
    return NULL;
}

static int start_thread(struct errand *errand)
{
    sigset_t all, own;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    int r = pthread_create(&thread, NULL, run_errand, errand);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    return -(r == 0 ? pthread_detach(thread) : r);
}

static int launch(struct probe *probe)
{
    size_t path_size = strlen(probe->path) + 1;
    struct errand *errand = malloc(sizeof *errand + path_size);
    int ends[2];

    if (!errand || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        free(errand);
        return -errno;
    }
    errand->fd = ends[1];
    memcpy(errand->path, probe->path, path_size);

    int r = start_thread(errand);
    if (r < 0) {
        close(ends[0]);
        close(ends[1]);
        free(errand);
        return r;
    }
    ev_io_set(&probe->answer, ends[0], EV_READ);
    ev_io_start(probe->control->loop, &probe->answer);
    probe->control->probe_threads++;
    return 0;
}

void directory_stop_waiting(struct control_request *request)
{
    if (request->postponed)
        LIST_REMOVE(request, probe_link);
    request->postponed = false;
}

static void tell_waiters(struct probe *probe, const struct verdict *verdict)
{
    for (struct control_request *request; (request = LIST_FIRST(&probe->waiters));) {
        directory_stop_waiting(request);
        if (verdict->code < 0)
            control_fail(request, verdict->code, &verdict->error);
        else
            trust(request->client, probe->path);
        client_wake(request->client);
    }
}

static void give_up(struct probe *probe, const char *cause)
{
    struct verdict verdict;

    verdict.code = error_set(&verdict.error, -EAGAIN, "could not check the job's directory \"%s\": %s",
                             probe->path, cause);
    tell_waiters(probe, &verdict);
}

static void destroy(struct probe *probe)
{
    struct control *control = probe->control;

    if (ev_is_active(&probe->answer)) {
        ev_io_stop(control->loop, &probe->answer);
        close(probe->answer.fd);
        control->probe_threads--;
    }
    ev_timer_stop(control->loop, &probe->patience);
    TAILQ_REMOVE(&control->probes, probe, link);
    free(probe);
}

static void launch_what_fits(struct control *control)
{
    for (struct probe *probe = TAILQ_FIRST(&control->probes), *next;
         probe && control->probe_threads < MAX_THREADS; probe = next) {
        int r = ev_is_active(&probe->answer) ? 0 : launch(probe);

        next = TAILQ_NEXT(probe, link);
        if (r < 0) {
            give_up(probe, strerror(-r));
            destroy(probe);
        }
    }
}

static void on_answer(struct ev_loop *loop, ev_io *watcher, int events)
{
    struct probe *probe = watcher->data;
    struct control *control = probe->control;
    struct verdict verdict;

    (void)loop, (void)events;
    if (read(watcher->fd, &verdict, sizeof verdict) == sizeof verdict)
        tell_waiters(probe, &verdict);
    else
        give_up(probe, strerror(ENOMEM));
    destroy(probe);
    launch_what_fits(control);
}

static void on_overdue(struct ev_loop *loop, ev_timer *timer, int events)
{
    struct probe *probe = timer->data;

    (void)loop, (void)events;
    if (ev_is_active(&probe->answer)) {
        give_up(probe, "its file system does not answer");
    } else {
        give_up(probe, "too many other directories do not answer");
        destroy(probe);
    }
}

static struct probe *probe_for(struct control *control, const char *path)
{
    size_t path_size = strlen(path) + 1;
    struct probe *probe;

    TAILQ_FOREACH (probe, &control->probes, link)
        if (strcmp(probe->path, path) == 0)
            return probe;
    probe = calloc(1, sizeof *probe + path_size);
    if (!probe)
        return NULL;
    probe->control = control;
    memcpy(probe->path, path, path_size);
    ev_init(&probe->answer, on_answer);
    ev_timer_init(&probe->patience, on_overdue, PATIENCE_SECONDS, 0);
    probe->answer.data = probe->patience.data = probe;
    ev_timer_start(control->loop, &probe->patience);
    TAILQ_INSERT_TAIL(&control->probes, probe, link);
    return probe;
}

bool control_check_directory(struct control_request *request, const char *path)
{
    struct client *client = request->client;

    if (!path || is_trusted(client, path))
        return true;
    if (is_known_to_be_usable(path)) {
        trust(client, path);
        return true;
    }

    struct probe *probe = probe_for(client->control, path);
    if (!probe) {
        control_reply(request, NULL);
        return false;
    }
    request->started = false;
    request->postponed = true;
    LIST_INSERT_HEAD(&probe->waiters, request, probe_link);
    if (ev_is_active(&probe->patience))
        launch_what_fits(client->control);
    else
        ev_feed_event(client->control->loop, &probe->patience, EV_TIMER);
    return false;
}

void directory_probes_free(struct control *control)
{
    for (struct probe *probe = TAILQ_FIRST(&control->probes), *next; probe; probe = next) {
        next = TAILQ_NEXT(probe, link);
        destroy(probe);
    }
}
