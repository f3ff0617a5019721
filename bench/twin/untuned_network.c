/* untuned_network.c: the untuned workloads on TCP and UDP. Tune nothing on these. */
#include "twin.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdlib.h>

enum { BROWSERS = 24, PAGES = 40, LARGEST_PAGE = 16 << 10 };

struct server {
    int listener;
    struct sockaddr_in address;
    int64_t visits; /* by each browser */
    void (*serve)(const struct server *server, int fd);
    const struct server *origin;
    gmp_waitgroup running; /* the accept loop and its handlers */
};

struct visit {
    struct server *server;
    int fd;
};

struct direction {
    int to, from;
    gmp_waitgroup copying;
};

static size_t page_size(int64_t page)
{
    return (size_t)LARGEST_PAGE >> pick(page, 6);
}

static int dial_server(const struct server *server)
{
    int fd = without_delay(MUST(gmp_socket(AF_INET, SOCK_STREAM, 0)));

    MUST(gmp_connect(fd, (const struct sockaddr *)&server->address, sizeof server->address));
    return fd;
}

static void handle_visit(void *arg)
{
    struct visit visit = *(struct visit *)arg;

    free(arg);
    visit.server->serve(visit.server, visit.fd);
    gmp_close(visit.fd);
    gmp_waitgroup_done(&visit.server->running);
}

static void accept_all(void *arg)
{
    struct server *server = arg;

    for (int64_t i = 0; i < BROWSERS * server->visits; i++) {
        struct visit *visit = allocate(1, sizeof *visit);

        *visit = (struct visit){server, without_delay(MUST(gmp_accept(server->listener, NULL, NULL)))};
        gmp_waitgroup_add(&server->running, 1);
        MUST(gmp_go(handle_visit, visit));
    }
    gmp_waitgroup_done(&server->running);
}

static void serve_pages(const struct server *server, int fd)
{
    unsigned char body[LARGEST_PAGE] = {0};

    (void)server;
    for (int64_t page; MUST(gmp_read_full(fd, &page, sizeof page)) > 0;) {
        size_t size = page_size(page);

        body[size - 1] = (unsigned char)page;
        MUST(gmp_write_all(fd, body, size));
    }
}

static void relay(int to, int from)
{
    char buffer[4096];

    for (ssize_t length; (length = MUST(gmp_read(from, buffer, sizeof buffer))) > 0;)
        MUST(gmp_write_all(to, buffer, (size_t)length));
    if (shutdown(to, SHUT_WR) < 0)
        fail("shutdown", -errno);
}

static void relay_requests(void *arg)
{
    struct direction *requests = arg;

    relay(requests->to, requests->from);
    gmp_waitgroup_done(&requests->copying);
}

static void tunnel(const struct server *front, int client)
{
    int upstream = dial_server(front->origin);
    struct direction requests = {.to = upstream, .from = client};

    gmp_waitgroup_add(&requests.copying, 1);
    MUST(gmp_go(relay_requests, &requests));
    relay(client, upstream);
    gmp_waitgroup_wait(&requests.copying);
    gmp_close(upstream);
}

static int64_t browse(const struct server *front, int64_t first)
{
    int fd = dial_server(front);
    unsigned char body[LARGEST_PAGE];
    int64_t sum = 0;

    for (int64_t page = first; page < first + PAGES; page++) {
        ssize_t size = (ssize_t)page_size(page);

        MUST(gmp_write_all(fd, &page, sizeof page));
        if (MUST(gmp_read_full(fd, body, (size_t)size)) < size)
            fail("gmp_read_full", -ECONNRESET);
        sum += size + body[size - 1];
    }
    gmp_close(fd);
    return sum;
}

static int64_t browse_often(void *context, int64_t client)
{
    const struct server *front = context;
    int64_t sum = 0;

    for (int64_t id = client * front->visits; id < (client + 1) * front->visits; id++)
        sum += browse(front, id * PAGES);
    return sum;
}

struct result run_proxy(int64_t n)
{
    struct server origin = {.visits = n, .serve = serve_pages};
    struct server front = {.visits = n, .serve = tunnel, .origin = &origin};

    front.listener = listen_on_loopback(&front.address);
    origin.listener = listen_on_loopback(&origin.address);

    int64_t start = gmp_now();
    gmp_waitgroup_add(&origin.running, 1);
    MUST(gmp_go(accept_all, &origin));
    gmp_waitgroup_add(&front.running, 1);
    MUST(gmp_go(accept_all, &front));

    int64_t total = sum_over(BROWSERS, browse_often, &front);
    gmp_waitgroup_wait(&origin.running);
    gmp_waitgroup_wait(&front.running);
    struct result result = ns_per(gmp_now() - start, n * BROWSERS * PAGES, total);

    gmp_close(origin.listener);
    gmp_close(front.listener);
    return result;
}

enum { ASKERS = 32, QUERIES = 2 };

struct packet {
    int64_t value, padding[7];
};

struct name_server {
    int fd;
    struct sockaddr_in address;
    int64_t lookups;       /* by each client */
    gmp_waitgroup running; /* the read loop and its handlers */
};

struct query {
    struct name_server *server;
    struct sockaddr_in from;
    struct packet packet;
};

/* Follows a call on fd that failed. */
static void await_retry(int fd, short events)
{
    if (errno != EAGAIN)
        fail("the name server's socket", -errno);
    MUST(gmp_wait_fd(fd, events, GMP_FOREVER));
}

static void answer_query(void *arg)
{
    struct query *query = arg;
    struct name_server *server = query->server;
    struct packet *packet = &query->packet;
    int64_t name = packet->value;

    packet->value = crunch(name, 10);
    if (pick(name, 8) == 0)
        packet->value += fetch(name);
    while (sendto(server->fd, packet, sizeof *packet, 0, (struct sockaddr *)&query->from,
                  sizeof query->from) < 0)
        await_retry(server->fd, POLLOUT);
    free(query);
    gmp_waitgroup_done(&server->running);
}

static void serve_names(void *arg)
{
    struct name_server *server = arg;

    for (int64_t left = server->lookups * ASKERS * QUERIES; left > 0; left--) {
        struct query *query = allocate(1, sizeof *query);
        struct sockaddr *from = (struct sockaddr *)&query->from;
        socklen_t length = sizeof query->from;

        query->server = server;
        while (recvfrom(server->fd, &query->packet, sizeof query->packet, 0, from, &length) < 0)
            await_retry(server->fd, POLLIN);
        gmp_waitgroup_add(&server->running, 1);
        MUST(gmp_go(answer_query, query));
    }
    gmp_waitgroup_done(&server->running);
}

static int64_t look_up_names(void *context, int64_t client)
{
    const struct name_server *server = context;
    int fd = MUST(gmp_socket(AF_INET, SOCK_DGRAM, 0));
    struct packet packet = {0};
    int64_t sum = 0;

    MUST(gmp_connect(fd, (const struct sockaddr *)&server->address, sizeof server->address));
    for (int64_t id = client * server->lookups; id < (client + 1) * server->lookups; id++) {
        int64_t deadline = gmp_now() + 60 * GMP_SECOND;

        for (int query = 0; query < QUERIES; query++) {
            packet.value = id * QUERIES + query;
            MUST(gmp_write(fd, &packet, sizeof packet));
        }
        for (int query = 0; query < QUERIES; query++) {
            MUST(gmp_read_until(fd, &packet, sizeof packet, deadline));
            sum += packet.value;
        }
    }
    gmp_close(fd);
    return sum;
}

struct result run_resolver(int64_t n)
{
    struct name_server server = {
        .fd = MUST(gmp_socket(AF_INET, SOCK_DGRAM, 0)),
        .address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)},
        .lookups = n,
    };
    struct sockaddr *address = (struct sockaddr *)&server.address;
    socklen_t length = sizeof server.address;

    if (bind(server.fd, address, length) < 0 || getsockname(server.fd, address, &length) < 0)
        fail("bind", -errno);

    int64_t start = gmp_now();
    gmp_waitgroup_add(&server.running, 1);
    MUST(gmp_go(serve_names, &server));

    int64_t total = sum_over(ASKERS, look_up_names, &server);
    gmp_waitgroup_wait(&server.running);
    struct result result = ns_per(gmp_now() - start, ASKERS * n, total);

    gmp_close(server.fd);
    return result;
}
