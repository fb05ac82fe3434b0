#include "supervisor/effects_cordon.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <mntent.h>
#include <sys/stat.h>

#include "base/directory.h"
#include "base/file.h"
#include "base/log.h"

#define NOTES "cgroups"
#define MAX_EVICTION_ROUNDS 16 /* they may fork meanwhile */

static int add_mount_point(struct buf *out)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    const struct mntent *mount = NULL;

    if (!mounts)
        return -errno;
    while ((mount = getmntent(mounts)) && strcmp(mount->mnt_type, "cgroup2") != 0)
        continue;
    if (mount)
        buf_add_string(out, mount->mnt_dir);
    endmntent(mounts);
    return mount ? 0 : -ENOENT;
}

static int add_membership(pid_t pid, struct buf *out)
{
    AUTO(buf_free) struct buf content = { 0 };
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);
    buf_add_char(&content, '\n');
    int r = file_read(path, 64 * KIB, &content);
    const char *line = strstr(buf_string(&content), "\n0::/");
    if (r < 0 || !line)
        return r ?: -ENOENT;

    struct text name = { line + strlen("\n0::"), strcspn(line + strlen("\n0::"), "\n") };
    if (text_is(name, "/..") || text_starts_with(name, TEXT("/../")))
        return -EXDEV; /* outside our cgroup namespace */
    if (name.len > 1)
        buf_add_text(out, name);
    return 0;
}

int cgroup_directory(pid_t pid, struct buf *out)
{
    int r = add_mount_point(out);

    if (r == 0 && pid)
        r = add_membership(pid, out);
    return r == 0 && out->failed ? -ENOMEM : r;
}

bool cgroup_root_is_mounted(void)
{
    AUTO(buf_free) struct buf path = { 0 };

    if (add_mount_point(&path) < 0)
        return false;
    buf_add_string(&path, "/cgroup.type"); /* every cgroup but the root has one */
    return !path.failed && access(path.ptr, F_OK) < 0 && errno == ENOENT;
}

static bool is_in(const struct buf *directory, pid_t pid)
{
    AUTO(buf_free) struct buf own = { 0 };
    return cgroup_directory(pid, &own) == 0 && text_equal(buf_text(&own), buf_text(directory));
}

static int open_members(const struct buf *directory, int flags)
{
    AUTO(closep) int fd = open(buf_string(directory), O_PATH | O_DIRECTORY | O_CLOEXEC);
    int members = fd < 0 ? -1 : openat(fd, "cgroup.procs", flags | O_CLOEXEC);

    return members < 0 ? -errno : members;
}

static int move_to(const struct buf *directory, pid_t pid)
{
    AUTO(closep) int members = open_members(directory, O_WRONLY);

    if (members < 0)
        return members;
    return dprintf(members, "%d", pid) < 0 ? -errno : 0;
}

static int make(struct cordon *cordon, struct guards *guards, struct probes *probes, pid_t pid,
                uint32_t number)
{
    int r = cgroup_directory(pid, &cordon->home);
    if (r < 0)
        return r;

    buf_printf(&cordon->path, "%s/callgate-%d-%u", buf_string(&cordon->home), getpid(), number);
    if (cordon->path.failed || mkdir(cordon->path.ptr, 0755) < 0) {
        r = -errno;
        buf_free(&cordon->path);
        return r;
    }
    AUTO(closep) int fd = open(cordon->path.ptr, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : guards_cover_sockets(guards, probes, fd, &cordon->links);
}

int cordon_open(struct cordon *cordon, struct guards *guards, struct probes *probes, pid_t pid,
                uint32_t number)
{
    int r = make(cordon, guards, probes, pid, number);

    if (r < 0)
        cordon_close(cordon);
    return r;
}

int cordon_admit(const struct cordon *cordon, pid_t pid)
{
    if (!is_in(&cordon->home, pid))
        return 0;
    int r = move_to(&cordon->path, pid);
    return r == 0 ? 1 : r == -ESRCH ? 0 : r;
}

bool cordon_holds(const struct cordon *cordon, pid_t pid)
{
    return cordon->path.len && is_in(&cordon->path, pid);
}

bool cordon_has_inner(const struct cordon *cordon)
{
    struct stat status;
    return cordon->path.len && stat(cordon->path.ptr, &status) == 0 && status.st_nlink > 2;
}

static void evict(const struct cordon *cordon)
{
    AUTO(closep) int members = open_members(&cordon->path, O_RDONLY);
    AUTO(buf_free) struct buf pids = { 0 };

    if (members < 0 || file_read_fd(members, MIB, &pids) < 0)
        return;
    char *rest = pids.ptr;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        if (pid > 0)
            move_to(&cordon->home, pid);
    }
}

static int remove_cgroup(const struct cordon *cordon)
{
    for (int round = 0; rmdir(cordon->path.ptr) < 0; round++) {
        if (errno != EBUSY || round == MAX_EVICTION_ROUNDS)
            return errno == ENOENT ? 0 : -errno;
        evict(cordon);
        usleep(1000 * round); /* one that is exiting cannot be moved */
    }
    return 0;
}

void cordon_close(struct cordon *cordon)
{
    socket_links_free(&cordon->links);
    int r = cordon->path.len ? remove_cgroup(cordon) : 0;
    if (r < 0)
        log_warning("cannot remove the cgroup %s: %s", cordon->path.ptr, strerror(-r));
    if (cordon->note.len) {
        if (r == 0)
            unlink(cordon->note.ptr);
        closep(&cordon->lock_fd);
    }
    buf_free(&cordon->note);
    buf_free(&cordon->home);
    buf_free(&cordon->path);
}

void cordon_leave_note(struct cordon *cordon, const char *state_path)
{
    AUTO(closep) int notes = state_path ? file_open_directory(state_path, NOTES) : -1;
    const char *name = strrchr(cordon->path.ptr, '/') + 1;

    cordon->lock_fd = notes < 0 ? -1 : directory_lock(AT_FDCWD, cordon->path.ptr);
    if (cordon->lock_fd >= 0 && symlinkat(cordon->path.ptr, notes, name) == 0)
        buf_printf(&cordon->note, "%s/" NOTES "/%s", state_path, name);
    if (!cordon->note.len)
        closep(&cordon->lock_fd);
}

static bool clear(const char *notes_path, const char *name)
{
    AUTO(cordon_close) struct cordon cordon = { .lock_fd = -1 };
    AUTO(buf_free) struct buf note = { 0 };
    char path[PATH_MAX] = "";

    buf_printf(&note, "%s/%s", notes_path, name);
    if (readlink(buf_string(&note), path, sizeof(path) - 1) < 0 ||
        !text_starts_with(text_of(name), TEXT("callgate-")) ||
        strcmp(strrchr(path, '/') ? strrchr(path, '/') + 1 : "", name) != 0)
        return false;
    cordon.lock_fd = directory_lock(AT_FDCWD, path);
    if (cordon.lock_fd == -ENOENT)
        unlink(buf_string(&note));
    if (cordon.lock_fd < 0)
        return false;
    buf_add_text(&cordon.note, buf_text(&note));
    buf_add_string(&cordon.path, path);
    buf_add_string(&cordon.home, dirname(path));
    return true;
}

size_t cordons_clear(const char *state_path)
{
    AUTO(buf_free) struct buf notes_path = { 0 }, names = { 0 };
    size_t count = 0;

    buf_printf(&notes_path, "%s/" NOTES, state_path);
    AUTO(closep) int notes = directory_open(AT_FDCWD, buf_string(&notes_path));
    if (notes >= 0)
        directory_list(notes, &names);
    DIRECTORY_EACH(name, &names)
        count += clear(buf_string(&notes_path), name);
    return count;
}
