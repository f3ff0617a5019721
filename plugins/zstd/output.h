/* output.h: a new file that gets its name only once it is whole and on disk, and never replaces another. */
#pragma once

#include "syncer.h"

#include <sys/stat.h>

struct output {
    int fd; /* write here */
    int dir_fd;
    const char *name;   /* the last part of the path, which the caller keeps */
    char temporary[32]; /* its name meanwhile, on a file system that has no unnamed files; or empty */
};

/* All are for goroutines only. A relative path starts at the job's directory. */
int output_create(struct output *output, const char *path);

/* Gives the file the owner, mode and times in `like`, then its name. -EEXIST if the name is taken. */
int output_publish(struct output *output, const struct stat *like, struct syncer *syncer);

/* Call after every successful output_create(). An unpublished file vanishes. */
void output_close(struct output *output);
