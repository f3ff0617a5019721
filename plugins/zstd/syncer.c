/* syncer.c: group commit. One sync runs at a time, and the next batch gathers behind it. */
#include "syncer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { LEAST_BATCH = 48 };
#define MOST_TIME_A_FILE (5 * GMP_MILLISECOND)

/* Replaces the descriptor with the result. */
static void sync_file_system(void *arg)
{
    int *fd = arg;

    *fd = syncfs(*fd) < 0 ? -errno : 0;
}

/* Called with the lock held, which it releases meanwhile. Returns 1 if `fd` still needs a sync of its own. */
static int take_turn(struct syncer *syncer, int fd)
{
    unsigned batch = syncer->waiting >= LEAST_BATCH ? syncer->waiting : 1;
    uint64_t last = syncer->requests;
    int64_t start = gmp_now();
    int result = fd;

    syncer->waiting -= batch;
    syncer->syncing = true;
    gmp_mutex_unlock(&syncer->lock);
    int r = batch > 1 ? gmp_blocking(sync_file_system, &result) : gmp_fsync(fd);
    gmp_mutex_lock(&syncer->lock);
    syncer->syncing = false;
    gmp_cond_broadcast(&syncer->turn_ended);
    if (batch == 1 || r < 0)
        return r;

    syncer->crowded = result < 0 || gmp_now() - start > batch * MOST_TIME_A_FILE;
    if (result < 0)
        return 1; /* the error may be another file's */
    syncer->covered = last;
    return 0;
}

/* Likewise. */
static int join_batch(struct syncer *syncer, int fd)
{
    uint64_t number = ++syncer->requests;
    int r = 0;

    syncer->waiting++;
    while (r == 0 && syncer->syncing && number > syncer->covered)
        r = gmp_cond_wait(&syncer->turn_ended, &syncer->lock);
    if (r < 0 || number <= syncer->covered)
        return r;
    return syncer->crowded ? 1 : take_turn(syncer, fd);
}

int syncer_sync_file(struct syncer *syncer, int fd, dev_t device)
{
    gmp_mutex_lock(&syncer->lock);
    if (syncer->requests == 0)
        syncer->device = device;

    int r = syncer->crowded || device != syncer->device ? 1 : join_batch(syncer, fd);
    gmp_mutex_unlock(&syncer->lock);
    if (r != 0)
        return r < 0 ? r : gmp_fsync(fd);

    /* With nothing left to write, this only collects the file's own write errors. */
    return sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE) < 0 ? -errno : 0;
}

int syncer_sync_directory(struct syncer *syncer, int fd, dev_t device)
{
    gmp_mutex_lock(&syncer->lock);
    bool batched = syncer->covered > 0 && device == syncer->device;
    if (batched && !syncer->owes_sync) {
        syncer->owed_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        batched = syncer->owes_sync = syncer->owed_fd >= 0;
    }
    gmp_mutex_unlock(&syncer->lock);
    return batched ? 0 : gmp_fsync(fd);
}

int syncer_finish(struct syncer *syncer)
{
    if (!syncer->owes_sync)
        return 0;

    int result = syncer->owed_fd;
    int r = gmp_blocking(sync_file_system, &result);

    gmp_close(syncer->owed_fd);
    return r < 0 ? r : result;
}
