#include "base/socket_path.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

static char *socket_in(const char *directory, const char *below)
{
    char *path;

    return asprintf(&path, "%s%s/gmpd/gmpd.sock", directory, below) < 0 ? NULL : path;
}

/* The XDG specification has relative paths ignored. */
static const char *directory_from(const char *variable)
{
    const char *value = getenv(variable);

    return value && value[0] == '/' ? value : NULL;
}

char *socket_path_default(void)
{
    const char *directory;
    char session[32];

    if (geteuid() == 0)
        return strdup(SYSTEM_SOCKET_PATH);
    if ((directory = directory_from("XDG_RUNTIME_DIR")))
        return socket_in(directory, "");

    /* cron and su leave the variable unset, though the user's daemon listens there. */
    snprintf(session, sizeof session, "/run/user/%u", geteuid());
    if (access(session, W_OK) == 0)
        return socket_in(session, "");
    if ((directory = directory_from("XDG_STATE_HOME")))
        return socket_in(directory, "");
    if ((directory = directory_from("HOME")))
        return socket_in(directory, "/.local/state");
    return strdup(SYSTEM_SOCKET_PATH);
}

int socket_path_address(const char *path, struct sockaddr_un *ret_address, struct error *error)
{
    size_t length = strlen(path);

    if (length == 0)
        return error_set(error, -EINVAL, "the socket path is empty");
    if (length >= sizeof ret_address->sun_path) {
        error_set(error, 0, "the socket path \"%s\" has %zu bytes, and Linux allows %zu", path, length,
                  sizeof ret_address->sun_path - 1);
        error_hint(error, "Choose a shorter path with --socket or GMPD_SOCKET.");
        return -ENAMETOOLONG;
    }
    *ret_address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(ret_address->sun_path, path, length);
    return 0;
}
