/* Whatever a host's files hold, the limits are usable. The input is the files below, with "#" between. */
#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "cgroup/stats.h"
#include "tests/fuzz/fuzz.h"

static const char *const DIRECTORIES[] = {"proc", "proc/self", "cg", "cg/a"};
static const char *const FILES[] = {
    "proc/self/cgroup", "proc/self/mountinfo",   "proc/self/status",       "cg/cpu.max",
    "cg/a/cpu.max",     "cg/a/cpu.cfs_quota_us", "cg/a/cpu.cfs_period_us", "cg/a/memory.max",
    "cg/a/memory.stat", "cg/a/memory.current",   "cg/a/pids.max",          "cg/a/pids.current",
};

static char root[] = "/dev/shm/gmpd-fuzz-XXXXXX";
static int root_fd = -1;

static void remove_root(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(FILES); i++)
        unlinkat(root_fd, FILES[i], 0);
    for (size_t i = ARRAY_SIZE(DIRECTORIES); i-- > 0;)
        unlinkat(root_fd, DIRECTORIES[i], AT_REMOVEDIR);
    rmdir(root);
}

static void make_root(void)
{
    REQUIRE(mkdtemp(root));
    root_fd = open(root, O_PATH | O_DIRECTORY);
    for (size_t i = 0; i < ARRAY_SIZE(DIRECTORIES); i++)
        REQUIRE(mkdirat(root_fd, DIRECTORIES[i], 0700) == 0);
    atexit(remove_root);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *end = data + size;
    struct cgroup_limits limits;
    uint64_t used;

    if (root_fd < 0)
        make_root();
    for (size_t i = 0; i < ARRAY_SIZE(FILES); i++) {
        const uint8_t *mark = memchr(data, '#', (size_t)(end - data));
        ssize_t length = (mark ? mark : end) - data;
        AUTO_CLOSE int fd = openat(root_fd, FILES[i], O_WRONLY | O_CREAT | O_TRUNC, 0600);
        REQUIRE(write(fd, data, (size_t)length) == length);
        data = mark ? mark + 1 : end;
    }

    cgroup_limits_read(root, &limits);
    cgroup_read_memory_used(&limits, &used);
    REQUIRE(limits.cpus > 0 && limits.cpus <= limits.procs && limits.procs <= limits.affinity);
    REQUIRE((limits.cpu_quota > 0) == (limits.cpu.file[0] != '\0'));
    REQUIRE((limits.memory_limit > 0) == (limits.memory.file[0] != '\0'));
    REQUIRE(limits.cpu.place.version || limits.cpu.problem[0]);
    return 0;
}
