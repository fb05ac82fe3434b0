#include "preview/repository.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/directory.h"
#include "base/file.h"
#include "mcp/digest.h"
#include "policy/preview_rules.h"

#define LOCK_PATIENCE_NS (30 * NS_PER_S)
#define LOCK_PAUSE_MS 5

static const char *const kind_names[] = {
    [ENTRY_ABSENT] = "absent", [ENTRY_FILE] = "file",       [ENTRY_DIRECTORY] = "directory",
    [ENTRY_LINK] = "link",     [ENTRY_SPECIAL] = "special",
};

int repository_open(struct repository *repository, const char *path)
{
    struct stat status;

    repository->alias = path;
    if (!realpath(path, repository->path))
        return -errno;
    if (strcmp(repository->path, "/") == 0)
        return -EINVAL;
    repository->fd = open(repository->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (repository->fd < 0 || fstat(repository->fd, &status) < 0)
        return -errno;
    repository->uid = status.st_uid;
    repository->gid = status.st_gid;
    return 0;
}

void repository_close(struct repository *repository)
{
    closep(&repository->fd);
}

int repository_lock(const struct repository *repository)
{
    uint64_t deadline_ns = monotonic_ns() + LOCK_PATIENCE_NS;

    while (flock(repository->fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || monotonic_ns() > deadline_ns)
            return -errno;
        poll(NULL, 0, LOCK_PAUSE_MS);
    }
    return 0;
}

void repository_unlock(const struct repository *repository)
{
    flock(repository->fd, LOCK_UN);
}

static bool take_directory(struct text path, const char *name, struct text *rest)
{
    struct text directory = text_of(name);

    while (directory.len && name[directory.len - 1] == '/')
        directory.len--;
    if (name[0] != '/' || !text_starts_with(path, directory) ||
        (path.len > directory.len && path.ptr[directory.len] != '/'))
        return false;
    for (*rest = text_skip(path, directory.len); rest->len && rest->ptr[0] == '/';)
        *rest = text_skip(*rest, 1);
    return true;
}

bool repository_holds(const struct repository *repository, struct text path, struct text *rest)
{
    return take_directory(path, repository->path, rest) ||
           take_directory(path, repository->alias, rest);
}

static bool is_plain_text(struct text text)
{
    for (size_t len; text.len; text = text_skip(text, len)) {
        uint32_t code = 0;
        len = utf8_decode(text, &code);
        if (len == 0 || code < ' ' || code == 0x7f)
            return false;
    }
    return true;
}

int path_tidy(struct text path, char *out)
{
    size_t len = 0, depth = 0;

    if (text_starts_with(path, TEXT("/")))
        return -EXDEV;
    if (!is_plain_text(path))
        return -EILSEQ;
    while (path.len) {
        const char *slash = memchr(path.ptr, '/', path.len);
        struct text part = { path.ptr, slash ? (size_t)(slash - path.ptr) : path.len };
        path = text_skip(path, part.len + (slash != NULL));
        if (text_is(part, ".."))
            return -EXDEV;
        if (part.len == 0 || text_is(part, "."))
            continue;
        if (part.len > NAME_MAX || ++depth > REPOSITORY_MAX_DEPTH ||
            len + 1 + part.len >= REPOSITORY_MAX_PATH)
            return -ENAMETOOLONG;
        if (len)
            out[len++] = '/';
        memcpy(out + len, part.ptr, part.len);
        len += part.len;
    }
    out[len] = '\0';
    return 0;
}

static int open_beneath(int root, const char *path, int flags)
{
    struct open_how how = { .flags = flags | O_CLOEXEC,
                            .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV };

    int fd = (int)syscall(SYS_openat2, root, *path ? path : ".", &how, sizeof(how));
    return fd < 0 ? -errno : fd;
}

int path_open_parent(int root, const char *path, const char **name)
{
    const char *slash = strrchr(path, '/');
    char parent[REPOSITORY_MAX_PATH];

    *name = slash ? slash + 1 : path;
    snprintf(parent, sizeof(parent), "%.*s", slash ? (int)(slash - path) : 0, path);
    int fd = open_beneath(root, parent, O_RDONLY | O_DIRECTORY);
    return fd == -ENOENT || fd == -ELOOP ? -ENOTDIR : fd;
}

int path_list(int root, const char *path, struct buf *names)
{
    AUTO(closep) int directory = open_beneath(root, path, O_RDONLY | O_DIRECTORY);

    return directory < 0 ? directory : directory_list(directory, names);
}

static int read_link(int directory, const char *name, struct buf *content)
{
    char target[PATH_MAX];
    ssize_t len = readlinkat(directory, name, target, sizeof(target));

    if (len < 0)
        return -errno;
    buf_add(content, target, len);
    return content->failed ? -ENOMEM : 0;
}

static int read_file(int directory, const char *name, struct buf *content)
{
    /* Without O_NONBLOCK, a pipe that has just taken the file's place would hang us. */
    AUTO(closep) int fd = open_beneath(directory, name, O_RDONLY | O_NONBLOCK | O_NOCTTY);

    return fd < 0 ? fd : file_read_fd(fd, PREVIEW_MAX_BYTES, content);
}

int entry_read(int root, const char *path, struct buf *content, struct entry *ret)
{
    const char *name;
    AUTO(closep) int parent = path_open_parent(root, path, &name);
    struct stat status;
    int r = 0;

    *ret = (struct entry){ .kind = ENTRY_ABSENT };
    if (parent < 0)
        return parent;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    ret->mode = status.st_mode & ACCESSPERMS;
    ret->kind = S_ISREG(status.st_mode)   ? ENTRY_FILE
                : S_ISDIR(status.st_mode) ? ENTRY_DIRECTORY
                : S_ISLNK(status.st_mode) ? ENTRY_LINK
                                          : ENTRY_SPECIAL;
    ret->has_other_names = ret->kind == ENTRY_FILE && status.st_nlink > 1;
    if (ret->kind == ENTRY_FILE)
        r = (size_t)status.st_size > PREVIEW_MAX_BYTES ? -EFBIG : read_file(parent, name, content);
    else if (ret->kind == ENTRY_LINK)
        r = read_link(parent, name, content);
    ret->content = buf_text(content);
    return r;
}

int entry_make(int directory, const char *name, const struct entry *entry, uid_t uid, gid_t gid,
               bool durable)
{
    bool is_directory = entry->kind == ENTRY_DIRECTORY;
    struct stat status;

    if (is_directory && mkdirat(directory, name, entry->mode) < 0)
        return -errno;
    int flags = is_directory ? O_RDONLY | O_DIRECTORY : O_WRONLY | O_CREAT | O_EXCL;
    AUTO(closep) int fd = openat(directory, name, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    int r = file_write_all(fd, entry->content);
    if (r < 0)
        return r;
    /* Anybody else can choose only the group, and only one of their own. */
    if ((status.st_uid != uid || status.st_gid != gid) &&
        fchown(fd, geteuid() == 0 ? uid : status.st_uid, gid) < 0 && errno != EPERM &&
        errno != EINVAL)
        return -errno;
    if (fchmod(fd, entry->mode | (status.st_mode & S_ISGID)) < 0 || (durable && fsync(fd) < 0))
        return -errno;
    return 0;
}

int entry_fingerprint(const struct entry *entry, struct fingerprint *ret)
{
    bool has_content = entry->kind == ENTRY_FILE || entry->kind == ENTRY_LINK;
    struct digest digest = { "" };

    int r = has_content ? digest_of(entry->content, &digest) : 0;
    if (entry->kind == ENTRY_ABSENT)
        snprintf(ret->text, sizeof(ret->text), "%s", kind_names[ENTRY_ABSENT]);
    else
        snprintf(ret->text, sizeof(ret->text), "%.9s %03o%s%s", kind_names[entry->kind],
                 entry->mode & ACCESSPERMS, has_content ? " " : "", digest.text);
    return r;
}

bool entry_from_fingerprint(const struct fingerprint *fingerprint, struct entry *ret)
{
    struct text word = { fingerprint->text, strcspn(fingerprint->text, " ") };

    for (enum entry_kind kind = 0; kind < ARRAY_SIZE(kind_names); kind++) {
        if (text_is(word, kind_names[kind])) {
            mode_t mode = strtoul(fingerprint->text + word.len, NULL, 8) & ACCESSPERMS;
            *ret = (struct entry){ .kind = kind, .mode = mode };
            return true;
        }
    }
    return false;
}

int path_fingerprint(int root, const char *path, struct fingerprint *ret)
{
    AUTO(buf_free) struct buf content = { 0 };
    struct entry entry;

    return entry_read(root, path, &content, &entry) ?: entry_fingerprint(&entry, ret);
}
