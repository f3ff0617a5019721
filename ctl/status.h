/* status.h: the lines of the status screen that top shows too. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

void append_headline(struct buffer *out, const json_t *status);

/* Go's schedtrace line. */
void append_sched_line(struct buffer *out, const json_t *status);
void append_job_counts(struct buffer *out, const json_t *status);
