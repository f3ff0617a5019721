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
};

/* Returns once the file or directory is on disk. It must be on a local file system. Goroutines only. */
int syncer_sync(struct syncer *syncer, int fd, dev_t device);
