/* family.h: what this process and its descendants use, from /proc. Unlike a cgroup's figures, these exist on
 * every host and count nobody else. */
#pragma once

#include <stdint.h>

struct family_usage {
    int64_t cpu_ns;  /* in clock ticks' precision, with that of children that have ended */
    uint64_t memory; /* resident, less what files back */
};

struct family_usage family_read_usage(void);
