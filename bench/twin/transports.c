/* transports.c: small programs on sockets, pipes and files. */
#include "twin.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LINKS = 4, STREAMS = 32 };

struct frame {
    int64_t stream, value;
};

/* Both ends of one connection. */
struct link {
    int client, server;
    int64_t calls;
    gmp_chan *queue, *answers[STREAMS];
    gmp_mutex writing;
    gmp_waitgroup loops, handlers;
};

struct request {
    struct link *link;
    struct frame frame;
};

static void read_frames(struct link *link, int fd, void (*handle)(struct link *, struct frame))
{
    struct frame frames[4096 / sizeof(struct frame)];
    size_t have = 0;

    for (int64_t left = STREAMS * link->calls; left > 0;) {
        ssize_t length = MUST(gmp_read(fd, (char *)frames + have, sizeof frames - have));

        if (length == 0)
            fail("gmp_read", -ECONNRESET);
        have += (size_t)length;

        size_t whole = have / sizeof *frames;
        for (size_t i = 0; i < whole; i++, left--)
            handle(link, frames[i]);
        have %= sizeof *frames;
        memmove(frames, frames + whole, have);
    }
}

static void write_frames(void *arg)
{
    struct link *link = arg;
    struct frame frames[1 + STREAMS];

    while (gmp_chan_recv(link->queue, &frames[0]) == 0) {
        size_t count = 1 + gmp_chan_len(link->queue);

        for (size_t i = 1; i < count; i++)
            MUST(gmp_chan_recv(link->queue, &frames[i]));
        MUST(gmp_write_all(link->client, frames, count * sizeof *frames));
    }
    gmp_waitgroup_done(&link->loops);
}

static void answer_request(void *arg)
{
    struct request *request = arg;
    struct link *link = request->link;
    struct frame answer = {request->frame.stream, crunch(request->frame.value, 20)};

    free(request);
    gmp_mutex_lock(&link->writing);
    MUST(gmp_write_all(link->server, &answer, sizeof answer));
    gmp_mutex_unlock(&link->writing);
    gmp_waitgroup_done(&link->handlers);
}

static void start_handler(struct link *link, struct frame frame)
{
    struct request *request = allocate(1, sizeof *request);

    *request = (struct request){link, frame};
    gmp_waitgroup_add(&link->handlers, 1);
    MUST(gmp_go(answer_request, request));
}

static void serve_frames(void *arg)
{
    struct link *link = arg;

    read_frames(link, link->server, start_handler);
    gmp_waitgroup_wait(&link->handlers);
    gmp_waitgroup_done(&link->loops);
}

static void route_answer(struct link *link, struct frame frame)
{
    MUST(gmp_chan_send(link->answers[frame.stream], &frame.value));
}

static void route_answers(void *arg)
{
    struct link *link = arg;

    read_frames(link, link->client, route_answer);
    gmp_waitgroup_done(&link->loops);
}

static int64_t call_often(void *context, int64_t stream)
{
    const struct link *link = context;
    int64_t sum = 0, answer;

    for (int64_t i = 0; i < link->calls; i++) {
        struct frame frame = {stream, stream * link->calls + i};

        MUST(gmp_chan_send(link->queue, &frame));
        MUST(gmp_chan_recv(link->answers[stream], &answer));
        sum += answer;
    }
    return sum;
}

static int64_t run_link(void *count, int64_t number)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    struct link link = {.calls = *(int64_t *)count, .queue = new_chan(sizeof(struct frame), STREAMS)};

    (void)number;
    link.client = without_delay(MUST(gmp_socket(AF_INET, SOCK_STREAM, 0)));
    MUST(gmp_connect(link.client, (struct sockaddr *)&address, sizeof address));
    link.server = without_delay(MUST(gmp_accept(listener, NULL, NULL)));
    for (int i = 0; i < STREAMS; i++)
        link.answers[i] = int_chan(1);
    gmp_waitgroup_add(&link.loops, 3);
    MUST(gmp_go(serve_frames, &link));
    MUST(gmp_go(write_frames, &link));
    MUST(gmp_go(route_answers, &link));

    int64_t sum = sum_over(STREAMS, call_often, &link);
    MUST(gmp_chan_close(link.queue));
    gmp_waitgroup_wait(&link.loops);
    for (int i = 0; i < STREAMS; i++)
        gmp_chan_free(link.answers[i]);
    gmp_chan_free(link.queue);
    gmp_close(link.server);
    gmp_close(link.client);
    gmp_close(listener);
    return sum;
}

struct result run_mux(int64_t n)
{
    int64_t start = gmp_now();
    int64_t total = sum_over(LINKS, run_link, &n);

    return ns_per(gmp_now() - start, n * LINKS * STREAMS, total);
}

enum { FILES = 8, CHUNK_SIZE = 512, UPLOADERS = 16 };

struct folder {
    char paths[FILES][32];
    _Atomic int64_t sum;
};

struct upload {
    const char *path;
    int64_t size; /* or a negative errno */
    int pipe[2];
};

static void look_up_size(void *arg)
{
    struct upload *upload = arg;
    struct stat status;

    upload->size = stat(upload->path, &status) < 0 ? -errno : status.st_size;
}

static void fill_pipe(void *arg)
{
    const struct upload *upload = arg;
    int file = MUST(gmp_open(upload->path, O_RDONLY, 0));
    char chunk[CHUNK_SIZE];

    while (MUST(gmp_read_full(file, chunk, sizeof chunk)) > 0)
        MUST(gmp_write_all(upload->pipe[1], chunk, sizeof chunk));
    gmp_close(file);
    gmp_close(upload->pipe[1]);
}

static int export_file(size_t i, void *arg)
{
    struct folder *folder = arg;
    struct upload upload = {.path = folder->paths[pick((int64_t)i, FILES)]};
    unsigned char chunk[CHUNK_SIZE];

    MUST(gmp_blocking(look_up_size, &upload));
    int64_t sum = MUST(upload.size);
    if (pipe2(upload.pipe, O_CLOEXEC | O_NONBLOCK) < 0) /* as Go's pipes are */
        return -errno;
    MUST(gmp_go(fill_pipe, &upload));
    while (MUST(gmp_read_full(upload.pipe[0], chunk, sizeof chunk)) > 0)
        sum += chunk[0];
    folder->sum += sum;
    return gmp_close(upload.pipe[0]);
}

struct result run_export(int64_t n)
{
    char directory[] = "/tmp/exportXXXXXX";
    unsigned char content[FILES * CHUNK_SIZE] = {0};
    struct folder folder = {0};

    if (!mkdtemp(directory))
        fail("mkdtemp", -errno);
    for (size_t i = 0; i < FILES; i++) {
        snprintf(folder.paths[i], sizeof folder.paths[i], "%s/%zu", directory, i);
        content[i * CHUNK_SIZE] = (unsigned char)(i + 1);

        int file = MUST(gmp_open(folder.paths[i], O_WRONLY | O_CREAT, 0600));
        MUST(gmp_write_all(file, content, (i + 1) * CHUNK_SIZE));
        gmp_close(file);
    }

    int64_t start = gmp_now();
    MUST(gmp_for_each((size_t)n, UPLOADERS, export_file, &folder));
    struct result result = ns_per(gmp_now() - start, n, folder.sum);

    for (int i = 0; i < FILES; i++)
        unlink(folder.paths[i]);
    rmdir(directory);
    return result;
}
