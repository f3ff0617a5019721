/* output.h: a new file that gets its name only once it is whole and on disk, and never replaces another. */
#pragma once

#include "syncer.h"

#include <sys/stat.h>

struct output {
    int fd; /* write here */
    int base_fd;
    const char *path; /* the caller keeps it */
    char *directory;
    char *temporary; /* its path meanwhile, on a file system that has no unnamed files; or NULL */
    const struct stat *like;
};

/* All are for goroutines only. A relative path starts at `base_fd`. The caller keeps `like`. */
int output_create(struct output *output, int base_fd, const char *path, const struct stat *like);

/* Gives the file the owner, mode and times in `like`, then its name. -EEXIST if the name is taken. */
int output_publish(struct output *output, struct syncer *syncer);

/* Puts a file that already has its name on disk, as output_publish() would have. */
int output_adopt(int base_fd, const char *path, int fd, dev_t device, struct syncer *syncer);

/* Call after output_create(), even if that failed. An unpublished file vanishes. */
void output_close(struct output *output);
