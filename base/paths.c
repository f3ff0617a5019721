#include "base/paths.h"

#include <libgen.h>
#include <pwd.h>
#include <string.h>

#include "base/cleanup.h"

char *path_join(const char *base, const char *path)
{
    size_t length = strlen(base);
    char *joined;

    if (path[0] == '/')
        return strdup(path);
    if (asprintf(&joined, "%s%s%s", base, length && base[length - 1] == '/' ? "" : "/", path) < 0)
        return NULL;
    return joined;
}

/* The XDG specification says to ignore a relative path. */
static const char *directory_in(const char *variable)
{
    const char *value = getenv(variable);

    return value && value[0] == '/' ? value : NULL;
}

static char *xdg_path(const char *variable, const char *under_home, const char *name)
{
    const char *base = directory_in(variable);
    if (base)
        return path_join(base, name);

    const char *home = directory_in("HOME");
    if (!home) {
        const struct passwd *user = getpwuid(geteuid());
        if (!user)
            return NULL;
        home = user->pw_dir;
    }
    AUTO_FREE char *fallback = path_join(home, under_home);
    return fallback ? path_join(fallback, name) : NULL;
}

char *path_default_config_file(void)
{
    return geteuid() == 0 ? strdup(SYSTEM_CONFIG_FILE)
                          : xdg_path("XDG_CONFIG_HOME", ".config", "gmpd/gmpd.yaml");
}

char *path_default_state_dir(void)
{
    return geteuid() == 0 ? strdup("/var/lib/gmpd") : xdg_path("XDG_STATE_HOME", ".local/state", "gmpd");
}

char *path_installed(const char *relative)
{
    /* Not realpath(), which fails once an upgrade has replaced the program. */
    char program[4096];
    ssize_t length = readlink("/proc/self/exe", program, sizeof program - 1);

    if (length <= 0)
        return NULL;
    program[length] = '\0';
    return path_join(dirname(dirname(program)), relative);
}
