/* limits.h: the CPU, memory and process limits on this process, from cgroup v2, v1 or a mix of both.
 *
 * Nothing here allocates or takes a libc lock, so any thread of the scheduler may call it. It needs about
 * 24 KiB of stack.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CGROUP_PATH_MAX 1024

/* Where one controller's files are for this process. */
struct cgroup_place {
    int version;               /* 1 or 2; 0 if there is no such place */
    int mount_length;          /* the first so many bytes of `dir` name its topmost visible ancestor */
    char dir[CGROUP_PATH_MAX]; /* this process's own group */
};

/* Where a limit comes from. */
struct cgroup_origin {
    struct cgroup_place place;
    char file[CGROUP_PATH_MAX]; /* holds the tightest limit; empty if there is none */
    char problem[512];          /* why a limit may have been missed; empty if all was readable */
    bool interrupted;           /* by a lack of descriptors or memory, which says nothing about the limit */
};

struct cgroup_limits {
    double cpu_quota;      /* in CPUs: the least over this group and its ancestors; 0: none */
    int64_t cpu_period_ns; /* of that quota; 0: none */
    int affinity;          /* CPUs that the process may run on; at least 1 */
    double cpus;           /* the quota, at most the affinity; the affinity if there is no quota */
    int procs;             /* `cpus` rounded up */
    uint64_t memory_limit; /* in bytes, the lower of the hard and the throttling limit; 0: none */
    uint64_t pids_limit;   /* threads and processes, in the group with the least room left; 0: none */
    uint64_t pids_current; /* in that same group */
    struct cgroup_origin cpu, memory, pids;
};

/* Never fails: what cannot be read counts as no limit, and its origin says why. With a `root`, reads
 * ROOT/proc and ROOT/sys in place of /proc and /sys. */
void cgroup_limits_read(const char *root, struct cgroup_limits *ret_limits);

/* Whoever follows the limits should then keep the last ones. */
static inline bool cgroup_limits_interrupted(const struct cgroup_limits *limits)
{
    return limits->cpu.interrupted || limits->memory.interrupted || limits->pids.interrupted;
}

/* Moves `place` to its parent. False if it is already the topmost visible group. */
bool cgroup_place_ascend(struct cgroup_place *place);
