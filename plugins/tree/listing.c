/* listing.c: a directory too large to sort in memory is read several times, once for each range of names. */
#include "listing.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME_SIZE (NAME_MAX + 2)

/* Exclusive bounds; an empty one is no bound. */
struct range {
    char after[NAME_SIZE], before[NAME_SIZE];
};

static size_t cost_of(const char *name)
{
    return strlen(name) + 4 * sizeof(void *);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void sort_names(struct listing *listing)
{
    if (listing->count > 1)
        qsort(listing->names, listing->count, sizeof *listing->names, compare_names);
}

static void keep_first(struct listing *listing, size_t count)
{
    while (listing->count > count) {
        char *name = listing->names[--listing->count];

        listing->bytes -= cost_of(name);
        free(name);
    }
}

static int add_name(struct listing *listing, const char *name)
{
    if (listing->count == listing->capacity) {
        size_t capacity = 2 * listing->capacity + 32;
        char **names = reallocarray(listing->names, capacity, sizeof *names);

        if (!names)
            return -ENOMEM;
        listing->names = names;
        listing->capacity = capacity;
    }
    if (!(listing->names[listing->count] = strdup(name)))
        return -ENOMEM;
    listing->count++;
    listing->bytes += cost_of(name);
    return 0;
}

static void postpone_last_quarter(struct listing *listing, struct range *range)
{
    size_t kept = listing->count - listing->count / 4;

    sort_names(listing);
    stpcpy(range->before, listing->names[kept]);
    keep_first(listing, kept);
    listing->more = true;
}

/* An entry that cannot be examined counts as a file, so that opening it reports why. */
static int type_of(DIR *directory, const struct dirent *entry)
{
    struct stat status;

    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type;
    if (fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return DT_REG;
    return S_ISDIR(status.st_mode) ? DT_DIR : S_ISREG(status.st_mode) ? DT_REG : DT_UNKNOWN;
}

static bool is_wanted(const struct range *range, const char *name)
{
    return strcmp(name, "./") != 0 && strcmp(name, "../") != 0 && strcmp(name, range->after) > 0 &&
           (!range->before[0] || strcmp(name, range->before) < 0);
}

static int gather(struct listing *listing, DIR *directory, struct range *range, size_t budget)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry)
            return -errno;

        int type = type_of(directory, entry);
        if (type != DT_REG && type != DT_DIR)
            continue;
        if (strlen(entry->d_name) > NAME_MAX)
            return -ENAMETOOLONG;

        char name[NAME_SIZE];
        stpcpy(stpcpy(name, entry->d_name), type == DT_DIR ? "/" : "");
        if (!is_wanted(range, name))
            continue;

        int r = add_name(listing, name);
        if (r < 0)
            return r;
        if (listing->bytes > budget && listing->count >= 4)
            postpone_last_quarter(listing, range);
    }
}

int listing_read_next(struct listing *listing, int base_fd, const char *path, size_t budget)
{
    struct range range = {"", ""};

    if (listing->count)
        stpcpy(range.after, listing->names[listing->count - 1]);
    listing_clear(listing);

    int fd = openat(base_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;

    DIR *directory = fdopendir(fd);
    if (!directory) {
        close(fd);
        return -ENOMEM;
    }

    int r = gather(listing, directory, &range, budget);
    closedir(directory);
    sort_names(listing);
    return r;
}

void listing_clear(struct listing *listing)
{
    keep_first(listing, 0);
    free(listing->names);
    *listing = (struct listing){0};
}
