/* scenes.c: jobs whose goroutines are in known places until they are cancelled. */
#include <errno.h>
#include <gmpd/plugin.h>
#include <poll.h>
#include <stdlib.h>

/* A frame of its own, under its own name. */
#define FRAME static __attribute__((noinline, used))
#define NO_TAIL_CALL() __asm__ volatile("")

static gmp_chan *silence, *talk;

__attribute__((constructor)) static void make_channels(void)
{
    silence = gmp_chan_new(0, 0);
    talk = gmp_chan_new(0, 0);
}

FRAME void await_message(void *channel)
{
    gmp_chan_recv(channel, NULL);
    NO_TAIL_CALL();
}

/* park N: N goroutines wait for a channel, and the first sleeps. */
static int park(gmpd_job *job, int argc, char **argv)
{
    (void)job;
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--)
        gmp_go(await_message, silence);
    return gmp_sleep(3600 * GMP_SECOND);
}
GMPD_PLUGIN("park", park);

FRAME void burn(gmpd_job *job)
{
    while (!gmpd_cancelled(job))
        for (volatile int i = 0; i < 100000; i++)
            continue;
}

static int spin(gmpd_job *job, int argc, char **argv)
{
    (void)argc, (void)argv;
    burn(job);
    return 0;
}
GMPD_PLUGIN("spin", spin);

FRAME int block_in_libc(gmpd_job *job)
{
    while (!gmpd_cancelled(job))
        if (poll(NULL, 0, 200) < 0)
            return errno;
    return 0;
}

/* Fails if a signal interrupts it. */
static int doze(gmpd_job *job, int argc, char **argv)
{
    (void)argc, (void)argv;
    return block_in_libc(job) != 0;
}
GMPD_PLUGIN("doze", doze);

FRAME void pass_on(void *channel)
{
    while (gmp_chan_recv(channel, NULL) == 0)
        continue;
}

/* Switches as fast as it can. */
static int chatter(gmpd_job *job, int argc, char **argv)
{
    (void)job, (void)argc, (void)argv;
    gmp_go(pass_on, talk);
    while (gmp_chan_send(talk, NULL) == 0)
        continue;
    return 0;
}
GMPD_PLUGIN("chatter", chatter);
