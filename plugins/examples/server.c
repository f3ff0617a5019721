/* server.c: an example of a TCP server. `echo-server PORT` echoes on 127.0.0.1 until the job is cancelled.
 *
 *     cc -shared -fPIC server.c $(pkg-config --cflags --libs gmpd-plugin) -o server.so
 *     gmpd run --plugin-dir . echo-server 7007
 *
 * Each connection has a goroutine, which holds no thread while it waits. Cancelling the job makes every wait
 * return -ECANCELED, so shutting down takes no code of its own.
 */
#include <errno.h>
#include <gmpd/plugin.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#define IDLE_TIMEOUT (60 * GMP_SECOND)

static void serve(void *arg)
{
    int fd = (int)(intptr_t)arg;
    char buffer[2048];
    ssize_t length;

    while ((length = gmp_read_until(fd, buffer, sizeof buffer, gmp_now() + IDLE_TIMEOUT)) > 0)
        if (gmp_write_all(fd, buffer, (size_t)length) < 0)
            break;
    gmp_close(fd);
}

/* Port 0 takes any free one, and is replaced by it. */
static int listen_on(uint16_t *port)
{
    struct sockaddr_in address = {AF_INET, htons(*port), {htonl(INADDR_LOOPBACK)}, {0}};
    socklen_t length = sizeof address;
    int fd = gmp_socket(AF_INET, SOCK_STREAM, 0);

    if (fd < 0)
        return fd;
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, length) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &length) < 0) {
        int error = errno;

        gmp_close(fd);
        return -error;
    }
    *port = ntohs(address.sin_port);
    return fd;
}

static int echo_server(gmpd_job *job, int argc, char **argv)
{
    char *end = NULL;
    unsigned long number = argc == 2 ? strtoul(argv[1], &end, 10) : 0;

    if (!end || end == argv[1] || *end || number > UINT16_MAX)
        return gmpd_fail_permanently(job, "usage: echo-server PORT, with 0 for any free one");

    uint16_t port = (uint16_t)number;
    int listener = listen_on(&port);
    if (listener < 0)
        return gmpd_fail(job, "cannot listen on port %u: %s", port, strerror(-listener));
    gmpd_printf(job, "listening on 127.0.0.1:%u\n", port);

    for (int fd; (fd = gmp_accept(listener, NULL, NULL)) != -ECANCELED;) {
        if (fd < 0)
            gmp_sleep(100 * GMP_MILLISECOND); /* out of descriptors, perhaps: let some connections end */
        else if (gmp_go(serve, (void *)(intptr_t)fd) < 0)
            gmp_close(fd);
    }
    gmp_close(listener);
    return 0;
}
GMPD_PLUGIN("echo-server", echo_server);
