/* socket_path.h: where gmpd listens and gmpctl connects when no path is given. */
#pragma once

#include "base/error.h"

#include <sys/un.h>

#define SYSTEM_SOCKET_PATH "/run/gmpd/gmpd.sock"
#define USER_INSTANCE_SOCKET_FORMAT "/run/gmpd/users/%s.sock" /* of gmpd@USER.service */

/* The socket of a daemon that this user starts, or NULL without memory. The caller frees it.
 * Root gets SYSTEM_SOCKET_PATH, and others gmpd/gmpd.sock in $XDG_RUNTIME_DIR, or failing that in
 * /run/user/UID, $XDG_STATE_HOME or ~/.local/state. It does not read $GMPD_SOCKET. */
char *socket_path_default(void);

/* Fails with -ENAMETOOLONG for a path that a Unix socket address cannot hold. */
int socket_path_address(const char *path, struct sockaddr_un *ret_address, struct error *error);
