#include "supervisor/bpffs.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/directory.h"
#include "base/log.h"

#define OURS "callgate"

const char *bpffs_path(const char *option)
{
    const char *variable = getenv("CALLGATE_BPFFS");
    return option ?: variable && *variable ? variable : "/sys/fs/bpf";
}

static bool is_mounted(const char *path)
{
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && filesystem.f_type == BPF_FS_MAGIC;
}

static int mount_at(const char *path)
{
    AUTO(buf_free) struct buf names = { 0 };

    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return -errno;
    /* Gates that start together must not cover each other's mounts. */
    AUTO(closep) int point = directory_open(AT_FDCWD, path);
    if (point < 0 || flock(point, LOCK_EX) < 0 || is_mounted(path))
        return point < 0 ? point : 0;
    if (directory_list(point, &names) < 0 || names.len)
        return -ENOTEMPTY;
    if (mount("bpf", path, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") < 0)
        return -errno;
    log_warning("mounted the BPF file system on %s; in a container, mount the host's there "
                "instead, or the probes end with the container",
                path);
    return 0;
}

int bpffs_open(const char *path, bool create)
{
    int r = is_mounted(path) ? 0 : create ? mount_at(path) : -ENOENT;
    AUTO(closep) int top = r < 0 ? r : directory_open(AT_FDCWD, path);

    if (top < 0)
        return top;
    if (create && mkdirat(top, OURS, 0700) < 0 && errno != EEXIST)
        return -errno;
    return directory_open(top, OURS);
}

static void spell_path(char path[PATH_MAX], int directory, const char *name)
{
    snprintf(path, PATH_MAX, "/proc/self/fd/%d/%s", directory, name);
}

int bpffs_pin(int directory, const char *name, int object_fd)
{
    char path[PATH_MAX];

    spell_path(path, directory, name);
    return bpf_obj_pin(object_fd, path);
}

int bpffs_get(int directory, const char *name)
{
    char path[PATH_MAX];

    spell_path(path, directory, name);
    return bpf_obj_get(path);
}
