/* swarm.c: jobs that have N goroutines waiting at once, and then end them all.
 *
 *     swarm N    each waits on a channel
 *     alarms N   each also has a deadline, somewhere in the hour after next
 */
#include <errno.h>
#include <gmpd/plugin.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

struct swarm {
    gmp_chan *gate;
    gmp_waitgroup arrived, left;
    bool timed;
    atomic_long released;
};

static void wait_at_gate(void *arg)
{
    struct swarm *swarm = arg;
    int64_t deadline = gmp_now() + 3600 * GMP_SECOND + random() % 3600000 * GMP_MILLISECOND;

    gmp_waitgroup_done(&swarm->arrived);
    int r =
        swarm->timed ? gmp_chan_recv_until(swarm->gate, NULL, deadline) : gmp_chan_recv(swarm->gate, NULL);
    swarm->released += r == -EPIPE;
    gmp_waitgroup_done(&swarm->left);
}

static int gather(gmpd_job *job, int argc, char **argv)
{
    struct swarm swarm = {.gate = gmp_chan_new(0, 0), .timed = strcmp(argv[0], "alarms") == 0};
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0, started = 0;

    if (!swarm.gate)
        return gmpd_fail(job, "out of memory");
    gmp_waitgroup_add(&swarm.arrived, count);
    gmp_waitgroup_add(&swarm.left, count);
    while (started < count && gmp_go(wait_at_gate, &swarm) == 0)
        started++;
    gmp_waitgroup_add(&swarm.arrived, started - count);
    gmp_waitgroup_add(&swarm.left, started - count);

    gmp_waitgroup_wait(&swarm.arrived);
    gmp_chan_close(swarm.gate);
    gmp_waitgroup_wait(&swarm.left);
    gmp_chan_free(swarm.gate);
    return swarm.released == count ? 0 : gmpd_fail(job, "only %ld goroutines ran", (long)swarm.released);
}
GMPD_PLUGIN("swarm", gather);
GMPD_PLUGIN("alarms", gather);
