/* The kernel is only ever asked for one name in one directory, and follows no link and no `..`, so
 * nothing that the process does to its files can lead the walk out of its root. */
#include "workload/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <utf8proc.h>

#define MAX_LINKS 40 /* as in the kernel */
#define MAX_LOOKUPS 4096
#define MAX_SIBLINGS 1000000

struct walk {
    int root_fd;
    int fd;          /* of `done`, or -1 for the root */
    bool missing;    /* `done` does not exist, and so has no descriptor */
    struct buf done; /* empty for the root */
    struct buf rest;
    unsigned links;
    unsigned lookups;
};

static void walk_free(struct walk *walk)
{
    closep(&walk->fd);
    buf_free(&walk->done);
    buf_free(&walk->rest);
}

/* Takes the next name off `path`, passing over `.`. Empty at the end. */
static struct text next_name(struct text *path)
{
    while (path->len) {
        const char *slash = memchr(path->ptr, '/', path->len);
        struct text name = { path->ptr, slash ? (size_t)(slash - path->ptr) : path->len };

        *path = text_skip(*path, name.len + (slash != NULL));
        if (name.len && !text_is(name, "."))
            return name;
    }
    return (struct text){ 0 };
}

static size_t parent_len(const char *path, size_t len)
{
    while (len && path[--len] != '/')
        continue;
    return len;
}

size_t path_clean(struct text path, char *out)
{
    size_t len = 0;

    for (struct text name; (name = next_name(&path)).len;) {
        if (text_is(name, "..")) {
            len = parent_len(out, len);
            continue;
        }
        out[len++] = '/';
        memcpy(out + len, name.ptr, name.len);
        len += name.len;
    }
    if (len == 0)
        out[len++] = '/';
    return len;
}

/* Starts again from the root, to walk `kept` bytes of what is done, then `detour`, then `*rest`. */
static int restart(struct walk *walk, size_t kept, struct text detour, struct text *rest)
{
    struct buf path = { 0 };

    buf_printf(&path, "%.*s/%.*s/%.*s", (int)kept, buf_string(&walk->done), TEXT_ARGS(detour),
               TEXT_ARGS(*rest));
    buf_free(&walk->rest);
    walk->rest = path;
    *rest = buf_text(&path);
    buf_clear(&walk->done);
    closep(&walk->fd);
    walk->missing = false;
    return path.failed ? -ENOMEM : 0;
}

static int follow_link(struct walk *walk, int link_fd, struct text *rest)
{
    char target[PATH_MAX];
    struct statfs file_system;

    if (++walk->links > MAX_LINKS)
        return -ELOOP;
    if (fstatfs(link_fd, &file_system) < 0)
        return -errno;
    /* /proc/self would be this process, and the other links there do not lead where they say. */
    if (file_system.f_type == PROC_SUPER_MAGIC)
        return -EXDEV;
    ssize_t len = readlinkat(link_fd, "", target, sizeof(target));
    if (len < 0)
        return -errno;
    if (len == 0 || len == sizeof(target))
        return -ENAMETOOLONG;
    return restart(walk, target[0] == '/' ? 0 : parent_len(walk->done.ptr, walk->done.len),
                   (struct text){ target, len }, rest);
}

/* Only these ASCII characters have canonical equivalents, such as the Kelvin sign. */
static bool may_have_twin(const char *name)
{
    for (; *name; name++)
        if ((uint8_t)*name >= 0x80 || strchr("K;`", *name))
            return true;
    return false;
}

static char *compose(const char *name)
{
    return (char *)utf8proc_NFC((const uint8_t *)name);
}

/* Where a name is missing, some servers open an entry that is the same text in another Unicode
 * form. Such a path names no one file. */
static int check_for_twin(int parent_fd, const char *name)
{
    AUTO(freep) char *wanted = may_have_twin(name) ? compose(name) : NULL;
    if (!wanted)
        return 0;
    /* What we cannot list, the server cannot either. */
    int fd = openat(parent_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == EACCES || errno == ENOTDIR || errno == ENOENT ? 0 : -errno;
    AUTO(closedirp) DIR *directory = fdopendir(fd);
    if (!directory) {
        close(fd);
        return -ENOMEM;
    }

    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        AUTO(freep) char *composed = may_have_twin(entry->d_name) ? compose(entry->d_name) : NULL;
        if (++count > MAX_SIBLINGS || (composed && strcmp(composed, wanted) == 0))
            return -ENOTUNIQ;
    }
    return 0;
}

static int descend(struct walk *walk, struct text name, struct text *rest)
{
    struct stat status;

    if (name.len > NAME_MAX || walk->done.len + 1 + name.len >= PATH_MAX)
        return -ENAMETOOLONG;
    if (++walk->lookups > MAX_LOOKUPS)
        return -ELOOP;
    buf_add_char(&walk->done, '/');
    buf_add_text(&walk->done, name);
    if (walk->done.failed)
        return -ENOMEM;
    if (walk->missing)
        return 0;

    int parent_fd = walk->fd < 0 ? walk->root_fd : walk->fd;
    const char *last = walk->done.ptr + walk->done.len - name.len;
    AUTO(closep) int fd = openat(parent_fd, last, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        walk->missing = errno == ENOENT || errno == ENOTDIR;
        return walk->missing ? check_for_twin(parent_fd, last) : -errno;
    }
    if (fstat(fd, &status) < 0)
        return -errno;
    if (S_ISLNK(status.st_mode))
        return follow_link(walk, fd, rest);
    closep(&walk->fd);
    walk->fd = MOVE_FD(fd);
    return 0;
}

static int make_absolute(const struct path_view *view, struct text path, struct buf *out)
{
    const char *base = text_starts_with(path, TEXT("/")) ? "/" : view->cwd;

    if (path.len >= PATH_MAX)
        return -ENAMETOOLONG;
    if (path.len && memchr(path.ptr, '\0', path.len))
        return -EINVAL;
    if (text_starts_with(path, TEXT("~"))) {
        if (path.len > 1 && path.ptr[1] != '/')
            return -EINVAL;
        base = view->home;
        path = text_skip(path, 1);
    }
    if (!base || base[0] != '/')
        return -ENOENT;
    buf_printf(out, "%s/%.*s", base, TEXT_ARGS(path));
    return out->failed ? -ENOMEM : 0;
}

static int clean(struct buf *path)
{
    AUTO(buf_free) struct buf written = *path;

    *path = (struct buf){ 0 };
    char *room = buf_extend(path, written.len + 1);
    if (!room)
        return -ENOMEM;
    buf_truncate(path, path_clean(buf_text(&written), room));
    return 0;
}

int path_resolve(const struct path_view *view, struct text path, bool clean_first, struct buf *out)
{
    AUTO(walk_free) struct walk walk = { .root_fd = view->root_fd, .fd = -1 };

    int r = view->root_fd < 0 ? -EBADF : make_absolute(view, path, &walk.rest);
    if (r == 0 && clean_first)
        r = clean(&walk.rest);
    struct text rest = buf_text(&walk.rest);
    for (struct text name; r == 0 && (name = next_name(&rest)).len;)
        r = text_is(name, "..")
                ? restart(&walk, parent_len(walk.done.ptr, walk.done.len), TEXT(""), &rest)
                : descend(&walk, name, &rest);
    if (r < 0)
        return r;
    buf_add_text(out, walk.done.len ? buf_text(&walk.done) : TEXT("/"));
    return out->failed ? -ENOMEM : 0;
}
