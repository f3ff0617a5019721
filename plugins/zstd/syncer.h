/* syncer.h: fsync() for many small files at once, at the price of one syncfs() for each batch. */
#pragma once

#include <gmpd/sched.h>
#include <stdbool.h>

/* Starts zeroed. */
struct syncer {
    gmp_mutex lock; /* guards the rest */
    gmp_cond turn_ended;
    bool syncing;
    bool crowded;      /* others write so much to the file system that syncing all of it does not pay */
    dev_t device;      /* the first one seen; files elsewhere are synced singly */
    uint64_t requests; /* numbers each call */
    uint64_t covered;  /* calls up to this number are on disk */
    unsigned waiting;  /* calls that no sync has taken on yet */
    bool owes_sync;
    int owed_fd; /* if so, a directory on that file system */
};

/* All are for goroutines only, and for local file systems. */

/* Returns once the file is on disk. */
int syncer_sync_file(struct syncer *syncer, int fd, dev_t device);

/* Puts the directory on disk: now, or if files come in batches, in syncer_finish(). */
int syncer_sync_directory(struct syncer *syncer, int fd, dev_t device);

/* Call once, after all other calls have returned. */
int syncer_finish(struct syncer *syncer);
