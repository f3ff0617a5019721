#include "daemon/supervisor/family.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/units.h"
#include "cgroup/files.h"

/* The walk runs on the loop, so a fork bomb or a worker's hundreds of threads must not make it long. */
#define MOST_FILES 4096
#define MOST_THREADS_SEARCHED 32
#define DEEPEST 32

/* As numbered in proc(5). */
enum { STAT_STATE = 3, STAT_USER_TIME = 14, STAT_CHILDREN_SYSTEM_TIME = 17, STAT_THREADS = 20 };

struct walk {
    uint64_t ticks, pages;
    int files;
};

static void add_process(struct walk *walk, const char *dir, int depth);

/* Returns the number of threads, or 0 if the process has gone. */
static uint64_t add_time(struct walk *walk, const char *dir)
{
    char text[1024];
    if (cgroup_file_read(dir, "stat", text, sizeof text) < 0)
        return 0;

    /* The name comes in parentheses, and may hold some. */
    const char *field = strrchr(text, ')');
    for (int number = STAT_STATE; field && (field = strchr(field + 1, ' ')); number++) {
        if (number >= STAT_USER_TIME && number <= STAT_CHILDREN_SYSTEM_TIME)
            walk->ticks += strtoull(field, NULL, 10);
        if (number == STAT_THREADS)
            return strtoull(field, NULL, 10);
    }
    return 0;
}

static void add_memory(struct walk *walk, const char *dir)
{
    char text[256];
    const char *at = text;
    uint64_t size, resident, shared;

    if (cgroup_file_read(dir, "statm", text, sizeof text) == 0 && cgroup_take_u64(&at, &size) &&
        cgroup_take_u64(&at, &resident) && cgroup_take_u64(&at, &shared) && resident > shared)
        walk->pages += resident - shared;
}

static void add_children(struct walk *walk, int tasks_fd, const char *thread, int depth)
{
    AUTO_BUFFER struct buffer list = {0};
    char path[NAME_MAX + 16];

    snprintf(path, sizeof path, "%s/children", thread);
    AUTO_CLOSE int fd = openat(tasks_fd, path, O_RDONLY | O_CLOEXEC);
    walk->files++;
    while (fd >= 0 && buffer_read(&list, fd, 4 * KIB) > 0)
        continue;

    uint64_t pid;
    for (const char *at = buffer_string(&list); walk->files < MOST_FILES && cgroup_take_u64(&at, &pid);) {
        snprintf(path, sizeof path, "/proc/%" PRIu64, pid);
        add_process(walk, path, depth + 1);
    }
}

static void add_process(struct walk *walk, const char *dir, int depth)
{
    uint64_t threads = add_time(walk, dir);
    char path[NAME_MAX + 32];

    add_memory(walk, dir);
    walk->files += 3;
    snprintf(path, sizeof path, "%s/task", dir);
    DIR *tasks = threads && depth < DEEPEST ? opendir(path) : NULL;
    if (!tasks)
        return;

    /* Each thread lists the children that it started itself. */
    const struct dirent *entry;
    for (int searched = 0; searched < MOST_THREADS_SEARCHED && (entry = readdir(tasks)); searched++)
        if (entry->d_name[0] != '.')
            add_children(walk, dirfd(tasks), entry->d_name, depth);
    closedir(tasks);
}

struct family_usage family_read_usage(void)
{
    struct walk walk = {0};

    add_process(&walk, "/proc/self", 0);
    return (struct family_usage){
        .cpu_ns = (int64_t)walk.ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK)),
        .memory = walk.pages * (uint64_t)sysconf(_SC_PAGESIZE),
    };
}
