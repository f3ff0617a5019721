/* profile.h: what the two formats of a CPU profile share. */
#pragma once

#include "daemon/observe/report/report.h"

/* Says where the CPU went, by job and by function. */
void profile_summarise(struct report *report);
