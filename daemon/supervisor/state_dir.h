/* state_dir.h: makes the state directory, and keeps a second daemon out of it. */
#pragma once

#include "base/error.h"

/* The lock lasts until *ret_fd is closed or this process ends. No child inherits it. */
int state_dir_claim(const char *path, int *ret_fd, struct error *error);
