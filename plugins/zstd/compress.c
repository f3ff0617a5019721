/* compress.c: each chunk of a file becomes a frame, in one of a few workspaces that all jobs share.
 *
 * The chunks of a file take workspaces in order and write in order, so the oldest never waits for a
 * workspace that a later one holds.
 */
#include "compress.h"

#include <errno.h>
#include <fcntl.h>
#include <gmpd/sched.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <zstd.h>

/* Frames share no history, so a chunk is several times the default level's window. */
enum { CHUNK_SIZE = 8 << 20 };

/* libzstd keeps freeing and regrowing the memory of a compressor that is given inputs of mixed sizes. */
enum { SIZE_CLASSES = 4, SMALLEST_CLASS = 4 << 10 };

struct workspace {
    struct workspace *next_idle;
    int cpu; /* whose cache holds it */
    ZSTD_CCtx *compressors[SIZE_CLASSES];
    char *memory;
    size_t capacity;

    struct compression *compression;
    off_t offset;
};

static struct {
    gmp_semaphore permits;
    gmp_mutex lock; /* guards the rest */
    struct workspace *idle;
    unsigned size, users;
} pool;

void compress_begin(void)
{
    /* Twice the Ps, so that reading and writing leave none idle. */
    unsigned size = 2 * (unsigned)gmp_procs();

    gmp_mutex_lock(&pool.lock);
    pool.users++;
    if (size > pool.size) {
        gmp_semaphore_release(&pool.permits, size - pool.size);
        pool.size = size;
    }
    gmp_mutex_unlock(&pool.lock);
}

void compress_end(void)
{
    gmp_mutex_lock(&pool.lock);
    for (pool.users--; pool.users == 0 && pool.idle;) {
        struct workspace *workspace = pool.idle;

        pool.idle = workspace->next_idle;
        for (int i = 0; i < SIZE_CLASSES; i++)
            ZSTD_freeCCtx(workspace->compressors[i]);
        free(workspace->memory);
        free(workspace);
    }
    gmp_mutex_unlock(&pool.lock);
}

/* The one that this CPU last used, or else the one that has been idle for longest. Called with the lock. */
static struct workspace *take_idle(void)
{
    struct workspace **place = &pool.idle;
    int cpu = sched_getcpu();

    if (!*place)
        return NULL;
    while ((*place)->cpu != cpu && (*place)->next_idle)
        place = &(*place)->next_idle;

    struct workspace *workspace = *place;
    *place = workspace->next_idle;
    return workspace;
}

static int take(struct workspace **ret)
{
    int r = gmp_semaphore_acquire(&pool.permits);

    if (r < 0)
        return r;
    gmp_mutex_lock(&pool.lock);
    struct workspace *workspace = take_idle();
    gmp_mutex_unlock(&pool.lock);

    if (!workspace && !(workspace = calloc(1, sizeof *workspace))) {
        gmp_semaphore_release(&pool.permits, 1);
        return -ENOMEM;
    }
    *ret = workspace;
    return 0;
}

static void put_back(struct workspace *workspace)
{
    workspace->cpu = sched_getcpu();
    gmp_mutex_lock(&pool.lock);
    workspace->next_idle = pool.idle;
    pool.idle = workspace;
    gmp_mutex_unlock(&pool.lock);
    gmp_semaphore_release(&pool.permits, 1);
}

static ZSTD_CCtx *compressor_for(struct workspace *workspace, size_t size)
{
    int index = 0;

    for (size_t most = SMALLEST_CLASS; size > most && index < SIZE_CLASSES - 1; most *= 4)
        index++;
    if (!workspace->compressors[index])
        workspace->compressors[index] = ZSTD_createCCtx();
    return workspace->compressors[index];
}

static bool reserve(struct workspace *workspace, size_t size)
{
    if (size > workspace->capacity) {
        free(workspace->memory);
        workspace->memory = malloc(size);
        workspace->capacity = workspace->memory ? size : 0;
    }
    return workspace->memory;
}

/* Returns `size`, or less only at the end of the file. */
static ssize_t read_at(int fd, char *buffer, size_t size, off_t offset)
{
    size_t done = 0;

    for (ssize_t length = 1; done < size && length > 0; done += (size_t)length)
        if ((length = gmp_pread(fd, buffer + done, size - done, offset + (off_t)done)) < 0)
            return length;
    return (ssize_t)done;
}

struct compression {
    int level;
    int from, to;
    off_t size;
    gmp_waitgroup chunks;
    atomic_int error;

    gmp_mutex lock;
    gmp_cond advanced;
    off_t turn; /* under `lock`: the offset of the chunk that writes next */
};

/* Leaves a frame at the start of the workspace's memory, and returns its size. */
static ssize_t make_frame(struct workspace *workspace)
{
    const struct compression *compression = workspace->compression;
    off_t left = compression->size - workspace->offset;
    size_t size = left < CHUNK_SIZE ? (size_t)left : CHUNK_SIZE, bound = ZSTD_compressBound(size);
    ZSTD_CCtx *compressor = compressor_for(workspace, size);

    if (!compressor || !reserve(workspace, bound + size))
        return -ENOMEM;
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, compression->level);
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);

    char *input = workspace->memory + bound;
    ssize_t length = read_at(compression->from, input, size, workspace->offset);
    if (length < 0)
        return length;

    size_t made = ZSTD_compress2(compressor, workspace->memory, bound, input, (size_t)length);
    return ZSTD_isError(made) ? -ENOMEM : (ssize_t)made;
}

static void compress_chunk(void *arg)
{
    struct workspace *workspace = arg;
    struct compression *compression = workspace->compression;
    ssize_t made = make_frame(workspace);
    int r = made < 0 ? (int)made : 0;

    gmp_mutex_lock(&compression->lock);
    while (r == 0 && compression->error == 0 && compression->turn != workspace->offset)
        r = gmp_cond_wait(&compression->advanced, &compression->lock);
    if (r == 0 && compression->error == 0)
        r = gmp_write_all(compression->to, workspace->memory, (size_t)made);
    if (r < 0 && compression->error == 0)
        compression->error = r;
    compression->turn += CHUNK_SIZE;
    gmp_cond_broadcast(&compression->advanced);
    gmp_mutex_unlock(&compression->lock);

    put_back(workspace);
    gmp_waitgroup_done(&compression->chunks);
}

/* Lets the disk work while the CPUs do, instead of leaving it all to the final sync. */
static void start_writeback(void *fd)
{
    sync_file_range(*(int *)fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static int start_chunk(struct compression *compression, off_t offset)
{
    struct workspace *workspace;
    int r = take(&workspace);

    if (r < 0)
        return r;
    workspace->compression = compression;
    workspace->offset = offset;
    gmp_waitgroup_add(&compression->chunks, 1);
    if (compression->size - offset <= CHUNK_SIZE || gmp_go(compress_chunk, workspace) < 0)
        compress_chunk(workspace);
    return offset ? gmp_blocking(start_writeback, &compression->to) : 0;
}

int compress_file(int from, off_t size, int to, int level)
{
    struct compression compression = {.level = level, .from = from, .to = to, .size = size};
    off_t offset = 0;
    int r;

    do { /* an empty file has a frame too */
        r = start_chunk(&compression, offset);
        offset += CHUNK_SIZE;
    } while (r == 0 && compression.error == 0 && offset < size);
    gmp_waitgroup_wait(&compression.chunks);
    return r < 0 ? r : compression.error;
}
