/* submission.h: the job that a submit or run request describes. */
#pragma once

#include "daemon/control/fields.h"
#include "daemon/jobs/jobs.h"

#define SUBMISSION_FIELDS                                                                                    \
    "type", "args", "queue", "priority", "batch", "attempts", "timeout", "delay", "after", "unique", "cpus", \
        "memory", "env", "cwd", "stdin", "at_most_once"

struct submission {
    struct job_spec spec; /* points into the request's body and the members below */
    struct buffer args, env, directory, input;
    int64_t *after;
};

/* Fills in a zeroed submission, which must be freed even if a field was bad. */
void submission_read(struct submission *submission, struct fields *fields, uid_t submitter);
void submission_free(struct submission *submission);
