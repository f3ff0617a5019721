/* locate.h: finds this process's directory in each controller's hierarchy. */
#pragma once

#include "cgroup/limits.h"

/* Fills in the places of `limits`, or says in each origin why there is none. `root` is "" for the real one.
 */
void cgroup_locate(const char *root, struct cgroup_limits *limits);

/* Records the first problem met with an origin. */
void cgroup_note_problem(struct cgroup_origin *origin, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The same for a file that could not be read, given the negative errno. */
void cgroup_note_unreadable(struct cgroup_origin *origin, const char *dir, const char *name, int error);
