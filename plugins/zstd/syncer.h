/* syncer.h: fsync() for many small files at once, at the price of one syncfs() for each batch. */
#pragma once

#include <gmpd/sched.h>
#include <stdatomic.h>

/* Starts zeroed. */
struct syncer {
    _Atomic dev_t device;      /* the first one seen; files elsewhere are synced singly */
    _Atomic uint64_t requests; /* numbers each call */
    _Atomic unsigned waiting;
    atomic_bool crowded; /* others write so much to the file system that syncing all of it does not pay */
    gmp_mutex turn;      /* held while syncing, so that the next batch gathers behind it */
    uint64_t covered;    /* under `turn`: calls up to this number are on disk */
};

/* Returns once the file or directory is on disk. It must be on a local file system. Goroutines only. */
int syncer_sync(struct syncer *syncer, int fd, dev_t device);
