/* policy.h: the settings and the loaded job types, as one copy that never changes.
 *
 * The store's thread reads it while a reload makes the next. References are counted on the loop alone.
 */
#pragma once

#include "daemon/jobs/jobs.h"
#include "daemon/jobs/machine.h"

#include "base/buffer.h"

struct policy {
    int references;
    struct jobs_settings settings; /* without the schedules */
    struct backoff backoff;
    struct buffer types; /* those that this daemon may run, each with its NUL */
    struct queue_settings queues[];
};

/* NULL without memory. */
struct policy *policy_new(const struct jobs_settings *settings, const struct executor *executor);
struct policy *policy_hold(struct policy *policy);
void policy_drop(struct policy *policy);

/* Zeros for a queue that is not configured. */
const struct queue_settings *policy_queue(const struct policy *policy, const char *name);

/* `types` are strings laid end to end. */
bool types_contain(const struct buffer *types, const char *type);
bool type_is_command(const char *type);
