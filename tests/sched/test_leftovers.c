/* What is left behind: descriptors that are not what they were, and waits that outlast the runtime. */
#include "scenario.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

static void test_socket_on_the_number_of_a_plainly_closed_file_gives_no_sigpipe(void)
{
    int file = gmp_open("/dev/null", O_WRONLY, 0);
    int ends[2];

    CHECK_OK(close(file));
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    CHECK_EQ(dup2(ends[0], file), file);
    CHECK_OK(close(ends[1]));
    CHECK_EQ(gmp_write(file, "x", 1), -EPIPE);
}

static void test_write_to_a_full_pipe_opened_by_name_keeps_its_deadline(void)
{
    int ends[2];
    static char page[4096];

    CHECK_OK(pipe2(ends, O_NONBLOCK));
    while (write(ends[1], page, sizeof page) > 0)
        continue;

    int fd = gmp_open(test_format("/proc/self/fd/%d", ends[1]), O_WRONLY, 0);
    CHECK_EQ(gmp_write_until(fd, page, sizeof page, SOON), -ETIMEDOUT);
}

static pthread_t thread;
static gmp_chan *timer;

static void *await_timer(void *started)
{
    CHECK_OK(gmp_chan_send(started, &(long){0}));

    int r = gmp_chan_recv(timer, NULL);
    /* The second if the runtime was ending already. */
    CHECK(r == -EPIPE || r == -EPERM);
    return NULL;
}

static void test_timer_channel_closes_when_the_runtime_ends(void)
{
    gmp_chan *started = long_chan(0);

    timer = gmp_after(HOUR);
    CHECK_OK(pthread_create(&thread, NULL, await_timer, started));
    CHECK_OK(gmp_chan_recv(started, NULL));
    gmp_chan_free(started);
}

static void join_thread(void)
{
    CHECK_EQ(gmp_chan_recv_until(timer, NULL, 0), -EPIPE);
    CHECK_OK(pthread_join(thread, NULL));
    gmp_chan_free(timer);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        SCENARIO(test_socket_on_the_number_of_a_plainly_closed_file_gives_no_sigpipe),
        SCENARIO(test_write_to_a_full_pipe_opened_by_name_keeps_its_deadline),
        SCENARIO(test_timer_channel_closes_when_the_runtime_ends, .after = join_thread),
    };

    return RUN_SCENARIOS(tests, argc, argv);
}
