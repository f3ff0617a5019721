/* output.c: written as an O_TMPFILE, which leaves nothing behind even after kill -9, then synced and linked.
 */
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <gmpd/sched.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

/* For NFS and the like. */
static int create_temporary(struct output *output)
{
    uint64_t unique;

    if (getrandom(&unique, sizeof unique, 0) < 0)
        return -errno;
    snprintf(output->temporary, sizeof output->temporary, ".gmpd-%016" PRIx64, unique);
    return gmp_openat(output->dir_fd, output->temporary, O_WRONLY | O_CREAT | O_EXCL, 0600);
}

int output_create(struct output *output, const char *path)
{
    const char *slash = strrchr(path, '/');
    char directory[PATH_MAX];

    *output = (struct output){.name = slash ? slash + 1 : path};
    snprintf(directory, sizeof directory, "%.*s.", (int)(output->name - path), path);
    output->dir_fd = gmp_open(directory, O_RDONLY | O_DIRECTORY, 0);
    if (output->dir_fd < 0)
        return output->dir_fd;

    output->fd = gmp_openat(output->dir_fd, ".", O_WRONLY | O_TMPFILE, 0600);
    if (output->fd == -EOPNOTSUPP)
        output->fd = create_temporary(output);
    if (output->fd < 0) {
        gmp_close(output->dir_fd);
        return output->fd;
    }
    return 0;
}

/* As in cp -p, a file system or user that cannot keep these is no reason to fail. */
static void copy_attributes(int fd, const struct stat *like)
{
    mode_t mode = like->st_mode & ACCESSPERMS;

    /* The group's rights must not pass to a different group. */
    if (fchown(fd, like->st_uid, like->st_gid) < 0 && fchown(fd, (uid_t)-1, like->st_gid) < 0)
        mode = (mode & ~(mode_t)S_IRWXG) | (mode & mode << 3 & S_IRWXG);
    fchmod(fd, mode);
    futimens(fd, (struct timespec[]){like->st_atim, like->st_mtim});
}

static int give_name(const struct output *output)
{
    int dir_fd = output->dir_fd;
    char unnamed[32];

    if (!output->temporary[0]) {
        snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", output->fd);
        return linkat(AT_FDCWD, unnamed, dir_fd, output->name, AT_SYMLINK_FOLLOW);
    }
    /* Some file systems have only the first way, and some only the second. */
    if (renameat2(dir_fd, output->temporary, dir_fd, output->name, RENAME_NOREPLACE) == 0)
        return 0;
    return errno == EINVAL ? linkat(dir_fd, output->temporary, dir_fd, output->name, 0) : -1;
}

struct publication {
    const struct output *output;
    const struct stat *like;
    struct stat status;
    int error;
};

static void describe(void *arg)
{
    struct publication *publication = arg;

    copy_attributes(publication->output->fd, publication->like);
    if (fstat(publication->output->fd, &publication->status) < 0)
        publication->error = -errno;
}

static void name(void *arg)
{
    struct publication *publication = arg;

    if (give_name(publication->output) < 0)
        publication->error = -errno;
}

static int take_step(void (*step)(void *), struct publication *publication)
{
    int r = gmp_blocking(step, publication);

    return r < 0 ? r : publication->error;
}

int output_publish(struct output *output, const struct stat *like, struct syncer *syncer)
{
    struct publication publication = {.output = output, .like = like};
    /* A file system without unnamed files may be a remote one, which syncfs() need not reach. */
    bool local = !output->temporary[0];
    int r = take_step(describe, &publication);
    dev_t device = publication.status.st_dev;

    if (r == 0)
        r = local ? syncer_sync_file(syncer, output->fd, device) : gmp_fsync(output->fd);
    if (r == 0)
        r = take_step(name, &publication);
    if (r == 0)
        r = local ? syncer_sync_directory(syncer, output->dir_fd, device) : gmp_fsync(output->dir_fd);
    return r;
}

void output_close(struct output *output)
{
    if (output->temporary[0])
        unlinkat(output->dir_fd, output->temporary, 0);
    gmp_close(output->fd);
    gmp_close(output->dir_fd);
}
