/* pipeline.c: an example of a channel pipeline. `primes LIMIT` counts and sums the primes below LIMIT.
 *
 *     generate --ranges--> search, one for each P --tallies--> the job's own goroutine
 *
 *     cc -shared -fPIC pipeline.c $(pkg-config --cflags --libs gmpd-plugin) -o pipeline.so
 *     gmpd run --plugin-dir . primes 10000000
 *
 * Each stage stops when its input is closed or a channel call fails, as all do once the job is cancelled.
 */
#include <errno.h>
#include <gmpd/plugin.h>
#include <inttypes.h>
#include <stdlib.h>

enum { RANGE_SIZE = 10000, BACKLOG = 16 };

struct tally {
    uint64_t count, sum;
};

struct pipeline {
    uint64_t limit;
    gmp_chan *ranges;  /* of uint64_t: the first number of each */
    gmp_chan *tallies; /* of struct tally: one for each range */
    gmp_waitgroup stages;
};

static bool is_prime(uint32_t n)
{
    for (uint32_t divisor = 2; (uint64_t)divisor * divisor <= n; divisor++)
        if (n % divisor == 0)
            return false;
    return n > 1;
}

static void generate(void *arg)
{
    struct pipeline *pipeline = arg;

    for (uint64_t first = 0; first < pipeline->limit; first += RANGE_SIZE)
        if (gmp_chan_send(pipeline->ranges, &first) < 0)
            break;
    gmp_chan_close(pipeline->ranges);
    gmp_waitgroup_done(&pipeline->stages);
}

static void search(void *arg)
{
    struct pipeline *pipeline = arg;

    for (uint64_t first; gmp_chan_recv(pipeline->ranges, &first) == 0;) {
        struct tally tally = {0, 0};

        for (uint64_t n = first; n < first + RANGE_SIZE && n < pipeline->limit; n++)
            if (is_prime((uint32_t)n)) {
                tally.count++;
                tally.sum += n;
            }
        if (gmp_chan_send(pipeline->tallies, &tally) < 0)
            break;
    }
    gmp_waitgroup_done(&pipeline->stages);
}

static int start_stage(struct pipeline *pipeline, void (*stage)(void *))
{
    gmp_waitgroup_add(&pipeline->stages, 1);

    int r = gmp_go(stage, pipeline);
    if (r < 0)
        gmp_waitgroup_done(&pipeline->stages);
    return r;
}

static int collect(gmpd_job *job, struct pipeline *pipeline)
{
    struct tally total = {0, 0}, tally;

    for (uint64_t done = 0; done < pipeline->limit; done += RANGE_SIZE) {
        gmpd_progress(job, done, pipeline->limit);

        int r = gmp_chan_recv(pipeline->tallies, &tally);
        if (r < 0)
            return r;
        total.count += tally.count;
        total.sum += tally.sum;
    }
    gmpd_printf(job, "%" PRIu64 " primes, with sum %" PRIu64 "\n", total.count, total.sum);
    return 0;
}

static int run_stages(gmpd_job *job, struct pipeline *pipeline)
{
    int r = start_stage(pipeline, generate);

    for (int i = 0; i < gmp_procs() && r == 0; i++)
        r = start_stage(pipeline, search);
    if (r == 0)
        r = collect(job, pipeline);

    /* The stages use this stack, so they must have stopped before it goes. */
    gmp_chan_close(pipeline->ranges);
    gmp_chan_close(pipeline->tallies);
    gmp_waitgroup_wait(&pipeline->stages);
    return r;
}

static int primes(gmpd_job *job, int argc, char **argv)
{
    char *end = NULL;
    struct pipeline pipeline = {.limit = argc == 2 ? strtoull(argv[1], &end, 10) : 0};

    if (!end || *end || pipeline.limit == 0 || pipeline.limit > UINT32_MAX)
        return gmpd_fail_permanently(job, "usage: primes LIMIT, from 1 to %" PRIu32, UINT32_MAX);

    pipeline.ranges = gmp_chan_new(sizeof(uint64_t), BACKLOG);
    pipeline.tallies = gmp_chan_new(sizeof(struct tally), BACKLOG);

    int r = pipeline.ranges && pipeline.tallies ? run_stages(job, &pipeline) : -ENOMEM;
    gmp_chan_free(pipeline.ranges);
    gmp_chan_free(pipeline.tallies);
    return r;
}
GMPD_PLUGIN("primes", primes);
