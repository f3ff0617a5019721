#include "systemd/sandbox.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <systemd/sd-login.h>

#include "base/cleanup.h"

/* ProtectHome=tmpfs covers these with an empty read-only tmpfs. */
static const char *const home_roots[] = {"/home/", "/root", "/run/user/"};

/* Characters that end a path inside a message or a shell command. */
static const char path_delimiters[] = " \t\n\"'`:;,=<>|&()";

/* Whether the nearest ancestor that exists is the sandbox's cover, and not a directory bound over it. */
static bool is_covered(char *path)
{
    struct statfs fs;

    while (statfs(path, &fs) < 0 && strcmp(path, "/") != 0)
        path = dirname(path);
    return strcmp(path, "/") != 0 && fs.f_type == TMPFS_MAGIC && (fs.f_flags & ST_RDONLY);
}

/* Returns the first of home_roots under which `text` names a covered path, or NULL. */
static const char *find_hidden_root(const char *text)
{
    for (const char *word = text; *word; word += strspn(word, path_delimiters)) {
        size_t length = strcspn(word, path_delimiters);

        for (size_t i = 0; i < ARRAY_SIZE(home_roots); i++) {
            char path[PATH_MAX];

            if (strncmp(word, home_roots[i], strlen(home_roots[i])) != 0)
                continue;
            snprintf(path, sizeof path, "%.*s", (int)length, word);
            if (is_covered(path))
                return home_roots[i];
        }
        word += length;
    }
    return NULL;
}

static bool reports_read_only_root(const char *text)
{
    struct statfs fs;

    return strstr(text, strerror(EROFS)) && statfs("/", &fs) == 0 && (fs.f_flags & ST_RDONLY);
}

bool sandbox_hint(const char *text, struct error *error)
{
    if (!getenv("INVOCATION_ID"))
        return false;

    const char *hidden = find_hidden_root(text);
    if (!hidden && !reports_read_only_root(text))
        return false;

    AUTO_FREE char *unit = NULL;
    if (sd_pid_get_unit(0, &unit) < 0)
        return false;

    if (hidden)
        error_hint(
            error,
            "%s hides %s. To allow a directory, add BindPaths=DIR under [Service] with "
            "`systemctl edit %s` and restart it; or use gmpd@USER.service, which sees that user's files.",
            unit, hidden, unit);
    else
        error_hint(error,
                   "%s makes most paths read-only. To allow a directory, add ReadWritePaths=DIR under "
                   "[Service] with `systemctl edit %s` and restart it.",
                   unit, unit);
    return true;
}
