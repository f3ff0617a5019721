/* load_plugin.c: workloads of known shapes. Each runs until its job is cancelled; most take a count. */
#include <gmpd/plugin.h>

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MILLISECOND INT64_C(1000000)

static void compute_for(int64_t ns)
{
    for (int64_t end = gmp_now() + ns; gmp_now() < end;)
        continue;
}

static void park(void *unused)
{
    (void)unused;
    gmp_sleep(3600000 * MILLISECOND);
}

static void hog(void *unused)
{
    (void)unused;
    while (!gmp_cancelled())
        continue;
}

static void work(void *unused)
{
    (void)unused;
    while (!gmp_cancelled()) {
        compute_for(MILLISECOND / 10);
        gmp_yield();
    }
}

static void sleep_until_cancelled(void *unused)
{
    (void)unused;
    while (!gmp_cancelled())
        usleep(20000);
}

static void block(void *unused)
{
    gmp_blocking(sleep_until_cancelled, unused);
}

static void pile_up(void *unused)
{
    while (gmp_sleep(20 * MILLISECOND) == 0)
        gmp_go(work, unused);
}

static void nothing(void *unused)
{
    (void)unused;
}

/* Hands out crumbs of work, each of which wakes a thread that then finds no more. */
static void scatter(void *unused)
{
    while (!gmp_cancelled()) {
        gmp_go(nothing, unused);
        gmp_go(nothing, unused);
        compute_for(MILLISECOND / 50);
        gmp_yield();
    }
}

static void consume(void *channel)
{
    for (int item; gmp_chan_recv(channel, &item) == 0;)
        continue;
}

/* Each item leaves a goroutine runnable for a while, beside a P that looks for work. */
static void trickle(void *unused)
{
    gmp_chan *channel = gmp_chan_new(sizeof(int), 64);

    (void)unused;
    for (int i = 0; i < 4; i++)
        gmp_go(consume, channel);
    for (int item = 0; gmp_chan_send(channel, &item) == 0;)
        compute_for(MILLISECOND / 50);
}

static void hoard(void *job)
{
    size_t size = 16 << 20;
    volatile char *memory = gmpd_alloc(job, size);

    for (size_t at = 0; memory && at < size; at += 4096)
        memory[at] = 1;
    park(job);
}

static int load(gmpd_job *job, int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void *job);
    } shapes[] = {
        {"park", park},       {"hog", hog},         {"work", work},   {"block", block},
        {"pile-up", pile_up}, {"scatter", scatter}, {"hoard", hoard}, {"stick", sleep_until_cancelled},
        {"trickle", trickle}};

    gmpd_progress(job, 3, 4);
    for (size_t i = 0; i < sizeof shapes / sizeof shapes[0]; i++) {
        if (argc < 2 || strcmp(argv[1], shapes[i].name) != 0)
            continue;
        for (long more = argc > 2 ? strtol(argv[2], NULL, 10) - 1 : 0; more > 0; more--)
            gmp_go(shapes[i].run, job);
        shapes[i].run(job);
        return 0;
    }
    return gmpd_fail(job, "no such shape");
}
GMPD_PLUGIN("load", load);
