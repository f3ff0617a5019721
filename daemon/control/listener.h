/* listener.h: the listening socket and its file. */
#pragma once

#include "daemon/control/control.h"

struct listener {
    int fd;
    char *bound_path; /* NULL when systemd owns the file */
    dev_t device;
    ino_t inode;
};

int listener_open(const struct control_options *options, struct listener *ret_listener, struct error *error);
void listener_close(struct listener *listener);
