#include "systemd/sandbox.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "base/cleanup.h"

/* ProtectHome= covers these with an empty directory of a tmpfs. */
static const char *const home_roots[] = {"/home", "/root", "/run/user"};

/* Characters that end a path inside a message or a shell command. */
static const char path_delimiters[] = " \t\n\"'`:;,=<>|&()";

static bool contains(const char *dir, const char *path)
{
    size_t length = strlen(dir);

    return strncmp(path, dir, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

/* Whether the deepest mount on the path is the cover of `root`, and not a directory bound over it. This runs
 * on the event loop, so it must not touch the path, which may lie on a hung network file system. */
static bool is_covered(const char *root, const char *path)
{
    AUTO_FCLOSE FILE *mounts = fopen("/proc/self/mounts", "re");
    struct mntent mount;
    char line[2 * PATH_MAX];
    size_t deepest = 0;
    bool covered = false;

    while (mounts && getmntent_r(mounts, &mount, line, sizeof line))
        if (contains(mount.mnt_dir, path) && strlen(mount.mnt_dir) >= deepest) {
            deepest = strlen(mount.mnt_dir);
            covered = strcmp(mount.mnt_dir, root) == 0 && strcmp(mount.mnt_type, "tmpfs") == 0;
        }
    return covered;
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
            if (is_covered(home_roots[i], path))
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

/* sd_pid_get_unit() would do, but it reads /proc/1, which ProtectProc= hides. */
static bool find_unit(char unit[NAME_MAX + 1])
{
    AUTO_FCLOSE FILE *cgroups = fopen("/proc/self/cgroup", "re");
    char part[NAME_MAX + 1];

    unit[0] = '\0';
    while (cgroups && fscanf(cgroups, "%255[^/\n]%*[/\n]", part) == 1)
        if (fnmatch("*.service", part, 0) == 0)
            memcpy(unit, part, sizeof part);
    return unit[0];
}

bool sandbox_hint(const char *text, struct error *error)
{
    if (!getenv("INVOCATION_ID"))
        return false;

    const char *hidden = find_hidden_root(text);
    if (!hidden && !reports_read_only_root(text))
        return false;

    char unit[NAME_MAX + 1];
    if (!find_unit(unit))
        return false;

    if (hidden)
        error_hint(error,
                   "%s hides %s. To allow a directory, add ProtectHome=tmpfs and BindPaths=DIR under "
                   "[Service] with `systemctl edit %s` and restart it; or use gmpd@USER.service, which "
                   "sees that user's files.",
                   unit, hidden, unit);
    else
        error_hint(error,
                   "%s makes most paths read-only. To allow a directory, add ReadWritePaths=DIR under "
                   "[Service] with `systemctl edit %s` and restart it.",
                   unit, unit);
    return true;
}
