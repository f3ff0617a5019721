/* descriptors.h: keeps a program's own files and sockets off descriptors 0, 1 and 2. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

/* Opens /dev/null with `flags` on each that the caller left closed. With O_PATH, using one still fails. */
static inline void fill_standard_descriptors(int flags)
{
    int fd;

    do
        fd = open("/dev/null", flags);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}
