/* sockets.c: workloads on loopback TCP connections. */
#include "twin.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>

enum { MESSAGE_SIZE = 64 };

struct clients {
    int *fds;
    int64_t round_trips;
};

/* Go does this to every connection. */
int without_delay(int fd)
{
    if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0)
        fail("setsockopt", -errno);
    return fd;
}

int listen_on_loopback(struct sockaddr_in *address)
{
    int fd = MUST(gmp_socket(AF_INET, SOCK_STREAM, 0));
    socklen_t length = sizeof *address;

    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    if (bind(fd, (struct sockaddr *)address, length) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)address, &length) < 0)
        fail("listen", -errno);
    return fd;
}

static void serve_echo(void *arg)
{
    int fd = (int)(intptr_t)arg;
    char buffer[MESSAGE_SIZE];
    ssize_t length;

    while ((length = gmp_read(fd, buffer, sizeof buffer)) > 0 &&
           gmp_write_all(fd, buffer, (size_t)length) >= 0)
        continue;
    gmp_close(fd);
}

static int64_t converse(void *context, int64_t i)
{
    const struct clients *clients = context;
    int64_t out[MESSAGE_SIZE / sizeof(int64_t)] = {0}, in[MESSAGE_SIZE / sizeof(int64_t)], sum = 0;

    for (int64_t sequence = 0; sequence < clients->round_trips; sequence++) {
        out[0] = sequence;
        MUST(gmp_write_all(clients->fds[i], out, sizeof out));
        if (MUST(gmp_read_full(clients->fds[i], in, sizeof in)) != sizeof in)
            fail("gmp_read_full", -ECONNRESET);
        sum += in[0];
    }
    return sum;
}

static struct result echo_on(int64_t connections, int64_t round_trips)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    struct clients clients = {allocate((size_t)connections, sizeof(int)), round_trips};

    for (int64_t i = 0; i < connections; i++) {
        clients.fds[i] = without_delay(MUST(gmp_socket(AF_INET, SOCK_STREAM, 0)));
        MUST(gmp_connect(clients.fds[i], (struct sockaddr *)&address, sizeof address));

        intptr_t accepted = without_delay(MUST(gmp_accept(listener, NULL, NULL)));
        MUST(gmp_go(serve_echo, (void *)accepted));
    }

    int64_t start = gmp_now();
    int64_t total = sum_over(connections, converse, &clients);
    struct result result = ns_per(gmp_now() - start, connections * round_trips, total);

    for (int64_t i = 0; i < connections; i++)
        gmp_close(clients.fds[i]);
    free(clients.fds);
    gmp_close(listener);
    return result;
}

struct result run_echo(int64_t n)
{
    return echo_on(100, n);
}

struct result run_connections(int64_t n)
{
    struct result result = echo_on(n, 10);

    report_threads();
    return result;
}
