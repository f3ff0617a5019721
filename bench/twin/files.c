/* files.c: workloads whose system calls can hold a thread. */
#include "twin.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { BLOCK_SIZE = 4 << 10, BUFFER_SIZE = (64 << 10) + BLOCK_SIZE };

/* Stands for the Go program's sync.Pool. */
union buffer {
    union buffer *next;
    char bytes[BUFFER_SIZE];
};

static gmp_mutex pool_lock;
static union buffer *pool;

static union buffer *get_buffer(void)
{
    gmp_mutex_lock(&pool_lock);
    union buffer *buffer = pool;
    if (buffer)
        pool = buffer->next;
    gmp_mutex_unlock(&pool_lock);

    if (!buffer && !(buffer = aligned_alloc(BLOCK_SIZE, sizeof *buffer)))
        fail("aligned_alloc", -ENOMEM);
    return buffer;
}

static void put_buffer(union buffer *buffer)
{
    gmp_mutex_lock(&pool_lock);
    buffer->next = pool;
    pool = buffer;
    gmp_mutex_unlock(&pool_lock);
}

struct listing {
    const char *directory;
    struct dirent **entries;
    int open_flags;
};

static int64_t read_whole(void *context, int64_t i)
{
    const struct listing *listing = context;
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", listing->directory, listing->entries[i]->d_name);

    int fd = MUST(gmp_open(path, O_RDONLY | O_CLOEXEC | listing->open_flags, 0));
    union buffer *buffer = get_buffer();
    int64_t total = 0;
    ssize_t length;

    do {
        length = MUST(listing->open_flags & O_DIRECT ? gmp_pread(fd, buffer->bytes, BUFFER_SIZE, total)
                                                     : gmp_read(fd, buffer->bytes, BUFFER_SIZE));
        total += length;
    } while (length == BUFFER_SIZE);
    put_buffer(buffer);
    gmp_close(fd);
    return total;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static struct result read_files(const char *directory, int open_flags)
{
    static struct listing listing;

    listing = (struct listing){.directory = directory, .open_flags = open_flags};

    int count = scandir(directory, &listing.entries, is_visible, alphasort);
    if (count < 0)
        fail(directory, -errno);

    int64_t start = gmp_now();
    int64_t total = sum_over(count, read_whole, &listing);
    struct result result = millis(gmp_now() - start, total);

    report_threads();
    return result;
}

struct result run_files(const char *directory)
{
    return read_files(directory, 0);
}

struct result run_files_direct(const char *directory)
{
    return read_files(directory, O_DIRECT);
}

static void hold_thread(void *arg)
{
    struct timespec left = {.tv_nsec = 10 * GMP_MILLISECOND};

    (void)arg;
    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

static int64_t block_once(void *context, int64_t i)
{
    (void)i;
    MUST(gmp_blocking(hold_thread, context));
    return 1;
}

struct result run_blocking(int64_t n)
{
    int64_t start = gmp_now();
    int64_t total = sum_over(n, block_once, NULL);
    struct result result = millis(gmp_now() - start, total);

    report_threads();
    return result;
}
