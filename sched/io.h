/* io.h: what file and socket calls share. */
#pragma once

#include "sched/netpoll.h"

#include <sys/types.h>

/* Begins an IO call: gives way if asked to, and returns -EPERM outside a goroutine or -ECANCELED. */
int io_begin(void);

static inline ssize_t result_or_errno(ssize_t result)
{
    return result < 0 ? -errno : result;
}

static inline void fd_set_hint(int fd, enum fd_hint hint)
{
    store_relaxed(&netpoll_state(fd)->hint, (uint8_t)hint);
}
