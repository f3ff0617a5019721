/* limits.c: reads each limit at every visible level and keeps the tightest.
 *
 * A missing file is no limit: a controller need not be enabled at every level, and the root has no limits.
 * A bad file is noted and the other levels still count.
 */
#include "cgroup/limits.h"

#include <sched.h>
#include <string.h>

#include "base/cleanup.h"
#include "cgroup/files.h"
#include "cgroup/locate.h"

#define DEFAULT_PERIOD_US 100000
#define MOST_CPUS 8192

/* v1 shows "no memory limit" as the largest multiple of the page size. */
#define NO_MEMORY_LIMIT (UINT64_C(1) << 62)

struct level {
    const char *dir;
    struct cgroup_origin *origin;
    struct cgroup_limits *limits;
};

/* Reads "N" or "N M" into values[]. False if the file is missing or bad, or says that there is no limit. */
static bool read_numbers(const struct level *level, const char *name, uint64_t *values, size_t most)
{
    char text[64];
    int r = cgroup_file_read(level->dir, name, text, sizeof text);

    if (r < 0) {
        if (r != -ENOENT)
            cgroup_note_unreadable(level->origin, level->dir, name, r);
        return false;
    }
    if (strcmp(text, "-1") == 0 || strcmp(text, "max") == 0 || strncmp(text, "max ", 4) == 0)
        return false;

    const char *at = text;
    size_t count = 0;
    while (count < most && cgroup_take_u64(&at, &values[count]))
        count++;
    if (count == 0 || *at) {
        cgroup_note_problem(level->origin, "%s/%s does not hold a valid limit", level->dir, name);
        return false;
    }
    return true;
}

static void set_source(const struct level *level, const char *name)
{
    /* It fits, since it has just been opened. */
    stpcpy(stpcpy(stpcpy(level->origin->file, level->dir), "/"), name);
}

static void read_cpu(const struct level *level)
{
    bool unified = level->origin->place.version == 2;
    const char *name = unified ? "cpu.max" : "cpu.cfs_quota_us";
    uint64_t us[2] = {0, DEFAULT_PERIOD_US};

    if (!read_numbers(level, name, us, unified ? 2 : 1))
        return;
    if (!unified && !read_numbers(level, "cpu.cfs_period_us", &us[1], 1)) {
        cgroup_note_problem(level->origin, "%s has a quota but no period", level->dir);
        return;
    }
    if (us[0] == 0 || us[1] == 0 || us[1] > INT64_MAX / 1000) {
        cgroup_note_problem(level->origin, "%s/%s has an impossible quota or period", level->dir, name);
        return;
    }

    double quota = (double)us[0] / (double)us[1];
    if (level->limits->cpu_quota == 0 || quota < level->limits->cpu_quota) {
        level->limits->cpu_quota = quota;
        level->limits->cpu_period_ns = (int64_t)us[1] * 1000;
        set_source(level, name);
    }
}

static void lower_memory_limit(const struct level *level, const char *name, uint64_t bytes)
{
    uint64_t *limit = &level->limits->memory_limit;

    if (bytes > 0 && bytes < NO_MEMORY_LIMIT && (*limit == 0 || bytes < *limit)) {
        *limit = bytes;
        set_source(level, name);
    }
}

static void read_memory_file(const struct level *level, const char *name)
{
    uint64_t bytes;

    if (read_numbers(level, name, &bytes, 1))
        lower_memory_limit(level, name, bytes);
}

static void read_memory(const struct level *level)
{
    if (level->origin->place.version == 1) {
        read_memory_file(level, "memory.limit_in_bytes");
    } else {
        read_memory_file(level, "memory.max");
        read_memory_file(level, "memory.high");
    }
}

/* v1 also reports the limit of ancestors that no mount shows. */
static void read_hidden_memory_limit(struct cgroup_limits *limits)
{
    static const char *const key[] = {"hierarchical_memory_limit", NULL};
    struct level level = {limits->memory.place.dir, &limits->memory, limits};

    if (limits->memory.place.version == 1)
        lower_memory_limit(&level, "memory.stat", cgroup_file_sum(level.dir, "memory.stat", key));
}

static uint64_t room_left(uint64_t limit, uint64_t current)
{
    return limit > current ? limit - current : 0;
}

static void read_pids(const struct level *level)
{
    struct cgroup_limits *limits = level->limits;
    uint64_t limit;
    uint64_t current = 0;

    if (!read_numbers(level, "pids.max", &limit, 1))
        return;
    read_numbers(level, "pids.current", &current, 1);
    if (limit == 0)
        limit = 1; /* this process exists, and 0 would read as no limit */
    if (limits->pids_limit == 0 ||
        room_left(limit, current) < room_left(limits->pids_limit, limits->pids_current)) {
        limits->pids_limit = limit;
        limits->pids_current = current;
        set_source(level, "pids.max");
    }
}

static void read_each_level(struct cgroup_limits *limits, struct cgroup_origin *origin,
                            void (*read_level)(const struct level *))
{
    struct cgroup_place place = origin->place;

    if (!place.version)
        return;
    do
        read_level(&(struct level){place.dir, origin, limits});
    while (cgroup_place_ascend(&place));
}

bool cgroup_place_ascend(struct cgroup_place *place)
{
    char *slash = strrchr(place->dir + place->mount_length, '/');

    if (slash)
        *slash = '\0';
    return slash;
}

/* Counts the CPUs in a list such as "0-3,8". */
static int count_cpu_list(const char *list)
{
    uint64_t count = 0;
    uint64_t first;

    while (cgroup_take_u64(&list, &first)) {
        uint64_t last = first;
        if (*list == '-') {
            list++;
            cgroup_take_u64(&list, &last);
        }
        if (last < first || last >= MOST_CPUS || count >= MOST_CPUS)
            return 0;
        count += last - first + 1;
        list += *list == ',';
    }
    return *list ? 0 : (int)count;
}

static void visit_status(char *line, void *arg)
{
    static const char key[] = "Cpus_allowed_list:";

    if (strncmp(line, key, sizeof key - 1) == 0) {
        line += sizeof key - 1;
        *(int *)arg = count_cpu_list(line + strspn(line, " \t"));
    }
}

/* Another root has no process to ask, so its files stand in where it has them. */
static int recorded_affinity(const char *root, const struct cgroup_place *place)
{
    char list[1024];
    int count = 0;

    cgroup_file_each_line(root, "proc/self/status", visit_status, &count);
    if (count == 0 && place->version == 2 &&
        cgroup_file_read(place->dir, "cpuset.cpus.effective", list, sizeof list) == 0)
        count = count_cpu_list(list);
    return count;
}

static int own_affinity(void)
{
    cpu_set_t sets[MOST_CPUS / CPU_SETSIZE];

    /* Ask about the main thread: the caller may have been pinned on its own. */
    if (sched_getaffinity(getpid(), sizeof sets, sets) < 0)
        return 1;
    return CPU_COUNT_S(sizeof sets, sets);
}

void cgroup_limits_read(const char *root, struct cgroup_limits *ret_limits)
{
    struct cgroup_limits *limits = memset(ret_limits, 0, sizeof *ret_limits);

    cgroup_locate(root ? root : "", limits);
    read_each_level(limits, &limits->cpu, read_cpu);
    read_each_level(limits, &limits->memory, read_memory);
    read_hidden_memory_limit(limits);
    read_each_level(limits, &limits->pids, read_pids);

    limits->affinity = root ? recorded_affinity(root, &limits->cpu.place) : 0;
    if (limits->affinity == 0)
        limits->affinity = own_affinity();
    bool quota_binds = limits->cpu_quota > 0 && limits->cpu_quota < limits->affinity;
    limits->cpus = quota_binds ? limits->cpu_quota : limits->affinity;
    limits->procs = (int)limits->cpus + ((int)limits->cpus < limits->cpus);
}
