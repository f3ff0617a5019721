/* twin.c: measuring, and the helpers that the Go program also has. */
#include "twin.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct result ns_per(int64_t ns, int64_t operations, int64_t check)
{
    return (struct result){(double)ns / (double)operations, "ns", check};
}

struct result micros(int64_t ns, int64_t check)
{
    return (struct result){(double)ns / GMP_MICROSECOND, "us", check};
}

struct result millis(int64_t ns, int64_t check)
{
    return (struct result){(double)ns / GMP_MILLISECOND, "ms", check};
}

int64_t cpu_time(void)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * GMP_SECOND + used.tv_nsec;
}

int64_t proc_status(const char *field)
{
    FILE *status = fopen("/proc/self/status", "re");
    size_t length = strlen(field);
    char line[256];

    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, field, length) == 0 && line[length] == ':') {
            fclose(status);
            return strtoll(line + length + 1, NULL, 10);
        }
    errx(1, "no %s in /proc/self/status", field);
}

void report_threads(void)
{
    fprintf(stderr, "threads=%" PRId64 "\n", proc_status("Threads"));
}

static int compare_samples(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

int64_t percentile(int64_t *samples, size_t count, size_t percent)
{
    qsort(samples, count, sizeof *samples, compare_samples);
    return samples[(count * percent + 99) / 100 - 1];
}

void fail(const char *what, int64_t negative_errno)
{
    errx(1, "%s: %s", what, strerror((int)-negative_errno));
}

void *allocate(size_t count, size_t size)
{
    void *memory = reallocarray(NULL, count, size);

    if (!memory)
        fail("reallocarray", -ENOMEM);
    return memory;
}

gmp_chan *new_chan(size_t elem_size, size_t capacity)
{
    gmp_chan *channel = gmp_chan_new(elem_size, capacity);

    if (!channel)
        fail("gmp_chan_new", -ENOMEM);
    return channel;
}

gmp_chan *int_chan(size_t capacity)
{
    return new_chan(sizeof(int64_t), capacity);
}

struct summation {
    int64_t (*fn)(void *context, int64_t i);
    void *context;
    _Atomic int64_t sum;
    gmp_waitgroup done;
};

/* What Go's closure captures. */
struct term {
    struct summation *summation;
    int64_t i;
};

static void add_term(void *arg)
{
    const struct term *term = arg;
    struct summation *summation = term->summation;

    summation->sum += summation->fn(summation->context, term->i);
    gmp_waitgroup_done(&summation->done);
}

int64_t sum_over(int64_t n, int64_t (*fn)(void *context, int64_t i), void *context)
{
    struct summation summation = {.fn = fn, .context = context};
    struct term *terms = allocate((size_t)n, sizeof *terms);

    gmp_waitgroup_add(&summation.done, n);
    for (int64_t i = 0; i < n; i++) {
        terms[i] = (struct term){&summation, i};
        MUST(gmp_go(add_term, &terms[i]));
    }
    gmp_waitgroup_wait(&summation.done);
    free(terms);
    return summation.sum;
}

int64_t crunch(int64_t seed, int64_t steps)
{
    uint64_t x = (uint64_t)seed;

    for (int64_t i = 0; i < steps; i++)
        x = (x ^ x >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    return (int64_t)(x >> 40);
}
