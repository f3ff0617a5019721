/* metrics.h: the page at /metrics. docs/observability.md lists what is on it. */
#pragma once

#include "daemon/observe/accounts.h"

#include <stdio.h>

int metrics_write(struct accounts *accounts, const struct status *status, FILE *out);
