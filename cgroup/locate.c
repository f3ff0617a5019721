/* locate.c: joins /proc/self/cgroup, which names our group, with /proc/self/mountinfo, which says what part
 * of each hierarchy is mounted where.
 *
 * - A controller that is bound to a v1 hierarchy is absent from v2, so its v1 line wins.
 * - Of several mounts that show our group, the one that shows the most ancestors wins.
 * - A later mount hides an earlier one at or below its mount point.
 */
#include "cgroup/locate.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "cgroup/files.h"

struct controller {
    const char *name;
    struct cgroup_origin *origin;
    int version;                 /* of the hierarchy that holds it; 0 if none does */
    bool mounted;                /* whether that hierarchy is mounted at all */
    char group[CGROUP_PATH_MAX]; /* our path in that hierarchy */
};

struct search {
    const char *root;
    struct controller controllers[3];
};

struct mount {
    const char *subtree; /* the part of the hierarchy that it shows */
    const char *point;
    const char *type;
    const char *options;
};

void cgroup_note_problem(struct cgroup_origin *origin, const char *format, ...)
{
    va_list args;

    if (origin->problem[0])
        return;
    va_start(args, format);
    vsnprintf(origin->problem, sizeof origin->problem, format, args);
    va_end(args);
}

/* The text of a negative errno. Unlike strerror(), it takes no lock. */
static const char *cause_of(int code)
{
    const char *text = strerrordesc_np(-code);

    return text ? text : "unknown error";
}

void cgroup_note_unreadable(struct cgroup_origin *origin, const char *dir, const char *name, int error)
{
    origin->interrupted |= error == -EMFILE || error == -ENFILE || error == -ENOMEM;
    cgroup_note_problem(origin, "could not read %s/%s: %s", dir, name, cause_of(error));
}

static bool list_has(const char *list, const char *word)
{
    for (;;) {
        size_t length = strcspn(list, ",");
        if (length == strlen(word) && memcmp(list, word, length) == 0)
            return true;
        if (!list[length])
            return false;
        list += length + 1;
    }
}

/* "ID:CONTROLLERS:PATH", where the path may hold colons. */
static void visit_membership(char *line, void *arg)
{
    struct search *search = arg;
    const char *id = strsep(&line, ":");
    const char *names = strsep(&line, ":");

    if (!line || line[0] != '/')
        return;
    for (size_t i = 0; i < ARRAY_SIZE(search->controllers); i++) {
        struct controller *controller = &search->controllers[i];
        bool unified = strcmp(id, "0") == 0 && !names[0];
        if (unified ? controller->version == 1 : !list_has(names, controller->name))
            continue;
        controller->version = unified ? 2 : 1;
        if (snprintf(controller->group, CGROUP_PATH_MAX, "%s", line) >= CGROUP_PATH_MAX)
            cgroup_note_problem(controller->origin, "the path of the cgroup is too long");
    }
}

/* Decodes the \040 escapes of mountinfo in place. */
static char *unescape(char *field)
{
    char *out = field;

    for (const char *in = field; *in; in++) {
        if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') * 64 + (in[2] - '0') * 8 + (in[3] - '0'));
            in += 3;
        } else {
            *out++ = *in;
        }
    }
    *out = '\0';
    return field;
}

/* "ID PARENT DEVICE SUBTREE POINT OPTIONS [TAG...] - TYPE SOURCE OPTIONS", where the source may be empty. */
static bool split_mount(char *line, struct mount *ret_mount)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    *tail = '\0';
    tail += 3;

    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *subtree = strsep(&line, " ");
    char *point = strsep(&line, " ");
    const char *type = strsep(&tail, " ");
    if (!point || !tail)
        return false;
    const char *options = strrchr(tail, ' ');
    *ret_mount = (struct mount){unescape(subtree), unescape(point), type, options ? options + 1 : tail};
    return true;
}

static size_t length_without_slash(const char *path)
{
    size_t length = strlen(path);

    return length && path[length - 1] == '/' ? length - 1 : length;
}

/* The rest of `path` if it is `ancestor` or lies below it, else NULL. */
static const char *path_below(const char *path, const char *ancestor)
{
    size_t length = length_without_slash(ancestor);

    if (strncmp(path, ancestor, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length;
}

static bool climbs(const char *path)
{
    for (; (path = strstr(path, "/..")); path += 3)
        if (path[3] == '/' || !path[3])
            return true;
    return false;
}

static bool holds_controller(const struct mount *mount, const struct controller *controller)
{
    if (controller->version == 2)
        return strcmp(mount->type, "cgroup2") == 0;
    return controller->version == 1 && strcmp(mount->type, "cgroup") == 0 &&
           list_has(mount->options, controller->name);
}

static void consider_mount(const char *root, const struct mount *mount, struct controller *controller)
{
    struct cgroup_place *best = &controller->origin->place;
    const char *rest = path_below(controller->group, mount->subtree);

    controller->mounted = true;
    if (!rest || climbs(rest))
        return;

    struct cgroup_place place = {.version = controller->version};
    int point_length = (int)length_without_slash(mount->point);
    int rest_length = (int)length_without_slash(rest);
    int length = snprintf(place.dir, sizeof place.dir, "%s%.*s%.*s", root, point_length, mount->point,
                          rest_length, rest);
    place.mount_length = length - rest_length;
    if (length >= (int)sizeof place.dir) {
        cgroup_note_problem(controller->origin, "the path of the cgroup is too long");
        return;
    }

    /* A mount that another one covers is still listed, but our directory is not behind it. */
    struct stat status;
    if (stat(place.dir, &status) < 0)
        return;
    if (best->version) {
        size_t best_point = (size_t)best->mount_length;
        bool covers_best = best->mount_length >= place.mount_length &&
                           memcmp(best->dir, place.dir, (size_t)place.mount_length) == 0 &&
                           strchr("/", best->dir[place.mount_length]);
        if (!covers_best && strlen(best->dir) - best_point >= (size_t)rest_length)
            return;
    }
    *best = place;
}

static void visit_mount(char *line, void *arg)
{
    struct search *search = arg;
    struct mount mount;

    if (!split_mount(line, &mount))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(search->controllers); i++)
        if (holds_controller(&mount, &search->controllers[i]))
            consider_mount(search->root, &mount, &search->controllers[i]);
}

void cgroup_locate(const char *root, struct cgroup_limits *limits)
{
    struct search search = {root,
                            {{.name = "cpu", .origin = &limits->cpu},
                             {.name = "memory", .origin = &limits->memory},
                             {.name = "pids", .origin = &limits->pids}}};
    const char *file = "proc/self/cgroup";
    int r = cgroup_file_each_line(root, file, visit_membership, &search);

    if (r == 0) {
        file = "proc/self/mountinfo";
        r = cgroup_file_each_line(root, file, visit_mount, &search);
    }
    for (size_t i = 0; i < ARRAY_SIZE(search.controllers); i++) {
        const struct controller *controller = &search.controllers[i];
        struct cgroup_origin *origin = controller->origin;
        if (origin->place.version)
            continue;
        if (r < 0)
            cgroup_note_unreadable(origin, root, file, r);
        else if (!controller->version)
            cgroup_note_problem(origin, "%s/proc/self/cgroup lists no %s controller", root, controller->name);
        else if (!controller->mounted)
            cgroup_note_problem(origin, "no cgroup v%d filesystem with the %s controller is mounted",
                                controller->version, controller->name);
        else
            cgroup_note_problem(origin, "no mount shows this process's cgroup, %s", controller->group);
    }
}
