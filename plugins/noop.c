/* noop.c: the job that does nothing, for checking that a daemon works and for timing it. */
#include <gmpd/plugin.h>

static int noop(gmpd_job *job, int argc, char **argv)
{
    (void)job;
    (void)argc;
    (void)argv;
    return 0;
}
GMPD_PLUGIN("noop", noop);
