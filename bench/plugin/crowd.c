/* crowd.c: the job `crowd N` keeps N goroutines asleep until it is cancelled, for dumps to list. */
#include <gmpd/plugin.h>
#include <stdlib.h>

static void doze(void *arg)
{
    (void)arg;
    gmp_sleep(3600 * GMP_SECOND);
}

static int crowd(gmpd_job *job, int argc, char **argv)
{
    int r = 0;

    (void)job;
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0 && r == 0; left--)
        r = gmp_go(doze, NULL);
    return r;
}
GMPD_PLUGIN("crowd", crowd);
