/* direct.h: O_DIRECT reads by the kernel's own asynchronous IO, which keeps no thread. */
#pragma once

#include "sched/runtime.h"

#include <sys/types.h>

/* Like pread(), under the blocking cap. -EAGAIN if only a blocking call can do it. */
ssize_t direct_read(int fd, void *buf, size_t size, off_t offset);

/* For netpoll.c, when a read has ended. */
void direct_collect(struct woken *woken);
/* Once no goroutine is left. */
void direct_destroy(void);
