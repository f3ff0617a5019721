#include "daemon/worker/processes.h"

#include "base/cleanup.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

enum { MAX_KILL_PASSES = 100 };

/* Columns of /proc/PID/stat, as proc(5) numbers them. */
enum { COLUMN_PARENT = 4, COLUMN_GROUP, COLUMN_SESSION, COLUMN_FIRST_TIME = 14, COLUMN_LAST_TIME = 17 };

/* The line begins "PID (NAME) STATE", where NAME may hold anything. */
bool process_read(const char *pid, struct process *ret_process)
{
    char path[NAME_MAX + sizeof "/proc//stat"];
    char text[512];

    memcpy(stpcpy(stpcpy(path, "/proc/"), pid), "/stat", sizeof "/stat");
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    if (size <= 0)
        return false;
    text[size] = '\0';

    char *rest = strrchr(text, ')');
    if (!rest || strlen(rest) < sizeof ") S")
        return false;

    struct process process = {.pid = (pid_t)strtol(pid, NULL, 10),
                              .zombie = rest[2] == 'Z' || rest[2] == 'X'};
    int64_t columns[COLUMN_LAST_TIME + 1];
    rest += sizeof ") S";
    for (int column = COLUMN_PARENT; column <= COLUMN_LAST_TIME; column++) {
        columns[column] = strtoll(rest, &rest, 10);
        if (column >= COLUMN_FIRST_TIME)
            process.cpu_ticks += columns[column];
    }
    process.parent = (pid_t)columns[COLUMN_PARENT];
    process.group = (pid_t)columns[COLUMN_GROUP];
    process.session = (pid_t)columns[COLUMN_SESSION];
    *ret_process = process;
    return true;
}

size_t processes_signal(process_filter_fn *filter, const void *context, int signal)
{
    AUTO_CLOSE int proc_fd = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char entries[4096];
    pid_t self = getpid();
    size_t count = 0;

    for (ssize_t size; (size = getdents64(proc_fd, entries, sizeof entries)) > 0;) {
        for (const char *at = entries; at < entries + size; at += ((const struct dirent64 *)at)->d_reclen) {
            const char *name = at + offsetof(struct dirent64, d_name);
            struct process process;

            if (name[0] < '1' || name[0] > '9' || !process_read(name, &process))
                continue;
            /* A zombie is signalled too: it may be only the first thread of a process that still runs. */
            if (process.pid != self && filter(&process, context) && kill(process.pid, signal) == 0 &&
                !process.zombie)
                count++;
        }
    }
    return count;
}

void processes_kill_all(process_filter_fn *filter, const void *context)
{
    for (int pass = 0; pass < MAX_KILL_PASSES && processes_signal(filter, context, SIGKILL) > 0; pass++)
        poll(NULL, 0, 1);
}

const char *signal_describe(int signal, char *text, size_t size)
{
    const char *name = sigabbrev_np(signal);

    if (name)
        snprintf(text, size, "SIG%s (%s)", name, sigdescr_np(signal));
    else
        snprintf(text, size, "signal %d", signal);
    return text;
}
