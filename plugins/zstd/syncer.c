/* syncer.c: group commit. Whoever has the turn syncs for everyone who is waiting. */
#include "syncer.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { LEAST_BATCH = 32 };
#define MOST_TIME_A_FILE (5 * GMP_MILLISECOND)

/* Replaces the descriptor with the result. */
static void sync_file_system(void *arg)
{
    int *fd = arg;

    *fd = syncfs(*fd) < 0 ? -errno : 0;
}

static int sync_batch(struct syncer *syncer, int fd)
{
    uint64_t last = syncer->requests;
    int64_t allowed = syncer->waiting * MOST_TIME_A_FILE, start = gmp_now();
    int result = fd, r = gmp_blocking(sync_file_system, &result);

    if (r < 0)
        return r;
    syncer->crowded = result < 0 || gmp_now() - start > allowed;
    if (result < 0)
        return gmp_fsync(fd); /* the error may be another file's */
    syncer->covered = last;
    return 0;
}

int syncer_sync(struct syncer *syncer, int fd, dev_t device)
{
    dev_t first = 0;

    if (syncer->crowded ||
        (!atomic_compare_exchange_strong(&syncer->device, &first, device) && first != device))
        return gmp_fsync(fd);

    uint64_t number = ++syncer->requests;
    int r = 0;

    syncer->waiting++;
    gmp_mutex_lock(&syncer->turn);
    if (number > syncer->covered)
        r = syncer->waiting >= LEAST_BATCH && !syncer->crowded ? sync_batch(syncer, fd) : gmp_fsync(fd);
    syncer->waiting--;
    gmp_mutex_unlock(&syncer->turn);

    /* With nothing left to write, this only collects the file's own write errors. */
    return r == 0 && sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE) < 0 ? -errno : r;
}
