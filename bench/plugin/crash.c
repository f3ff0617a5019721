/* crash.c: the job `crash` takes its worker down. */
#include <gmpd/plugin.h>
#include <stdlib.h>

static int crash(gmpd_job *job, int argc, char **argv)
{
    (void)job;
    (void)argc;
    (void)argv;
    abort();
}
GMPD_PLUGIN("crash", crash);
