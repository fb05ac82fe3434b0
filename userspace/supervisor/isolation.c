#include "supervisor/isolation.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/log.h"
#include "engine/choice.h"
#include "policy/effects.h"
#include "policy/explain.h"
#include "supervisor/pods.h"
#include "workload/resolve.h"

#define MAX_MOUNTS 1024
#define SCRATCH_BYTES "268435456"

/* Of two for one path, the later counts. */
enum mount_kind {
    MOUNT_SYSTEM,
    MOUNT_KERNEL,
    MOUNT_SCRATCH,
    MOUNT_READ,
    MOUNT_WRITE,
};

struct mount {
    const char *path;
    enum mount_kind kind;
};

struct layout {
    const char *home;
    struct arena memory;
    struct mount mounts[MAX_MOUNTS];
    size_t count;
    int error;
};

// clang-format off
/* Not all of /etc, which holds keys and this policy. */
static const char *const system_paths[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
    "/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d",
    "/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/localtime", "/etc/os-release",
    "/etc/hosts", "/etc/resolv.conf", "/etc/gai.conf", "/etc/services", "/etc/protocols",
    "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs", "/etc/pki/ca-trust",
    "/etc/mime.types",
};

static const char *const always[] = {
    "--unshare-user", "--disable-userns", "--unshare-pid", "--unshare-ipc", "--unshare-uts",
    "--unshare-cgroup-try", "--new-session", "--cap-drop", "ALL", NULL,
};
// clang-format on

static void layout_free(struct layout *layout)
{
    arena_free(&layout->memory);
}

static bool lies_in(const char *path, const char *directory)
{
    size_t len = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    return strncmp(path, directory, len) == 0 && (!path[len] || path[len] == '/');
}

static bool is_shown(const struct layout *layout, const char *path)
{
    for (const struct mount *mount = layout->mounts; mount < layout->mounts + layout->count;
         mount++)
        if (mount->kind != MOUNT_SCRATCH && lies_in(path, mount->path))
            return true;
    return false;
}

/* Absolute and clean. NULL if memory has run out. */
static const char *spell_out(struct layout *layout, const char *path)
{
    AUTO(buf_free) struct buf whole = { 0 };
    AUTO(freep) char *cwd = path[0] == '/' || path[0] == '~' ? NULL : getcwd(NULL, 0);

    if (path[0] == '~')
        buf_printf(&whole, "%s/%s", layout->home, path + 1);
    else
        buf_printf(&whole, "%s/%s", cwd ?: "", path);
    char *clean = whole.failed ? NULL : arena_alloc(&layout->memory, whole.len + 2, 1);
    if (clean)
        path_clean(buf_text(&whole), clean);
    return clean;
}

static void add_mount(struct layout *layout, const char *path, enum mount_kind kind)
{
    const char *clean = spell_out(layout, path);

    if (!clean || layout->count == MAX_MOUNTS)
        layout->error =
            layout->error ?: log_error(-EINVAL, "--isolate: over %d paths to mount", MAX_MOUNTS);
    else
        layout->mounts[layout->count++] = (struct mount){ clean, kind };
}

static void add_required(struct layout *layout, const char *what, const char *path,
                         enum mount_kind kind)
{
    const char *clean = spell_out(layout, path);

    add_mount(layout, path, kind);
    if (layout->error == 0 && clean && access(clean, F_OK) < 0) {
        log_errno(-errno, "--isolate: %s %s", what, path);
        layout->error = -EINVAL;
    }
}

/* The host's /proc and /dev would undo the sandbox, which has its own. */
static void add_list(struct layout *layout, const struct effect_list *list, enum mount_kind kind)
{
    for (size_t i = 0; i < list->count; i++) {
        const char *path = spell_out(layout, list->items[i]);
        if (path && !lies_in(path, "/proc") && !lies_in(path, "/dev") && access(path, F_OK) == 0 &&
            (kind == MOUNT_WRITE || !is_shown(layout, path)))
            add_mount(layout, path, kind);
    }
}

/* `write` lists all that may be written, so where there is one, a root is only to be read. */
static void add_roots(struct layout *layout, const struct policy_server *entry)
{
    const struct effect_list *lists = policy_server_effects(entry)->lists;
    const char *root;

    add_list(layout, &lists[EFFECT_WRITE], MOUNT_WRITE);
    for (size_t i = 0; (root = explain_root_at(entry, i)); i++) {
        const char *path = spell_out(layout, root);
        if (!lists[EFFECT_WRITE].line)
            add_required(layout, "the root", root, MOUNT_WRITE);
        else if (!path || !is_shown(layout, path))
            add_required(layout, "the root", root, MOUNT_READ);
    }
    if (layout->count == 0)
        log_warning("--isolate: the entry '%s' has no 'roots', so the server will see no data",
                    policy_server_name(entry));
}

static void add_readable(struct layout *layout, const struct policy_server *entry)
{
    const struct effect_list *lists = policy_server_effects(entry)->lists;

    add_list(layout, &lists[EFFECT_READ], MOUNT_READ);
    for (size_t i = 0; i < ARRAY_SIZE(system_paths); i++)
        if (!is_shown(layout, system_paths[i]))
            add_mount(layout, system_paths[i], MOUNT_SYSTEM);
    add_list(layout, &lists[EFFECT_EXEC], MOUNT_READ);
}

static void add_scratch(struct layout *layout, const char *directory)
{
    const char *path = spell_out(layout, directory);

    if (path && strcmp(path, "/") != 0 && !is_shown(layout, path))
        add_mount(layout, path, MOUNT_SCRATCH);
}

/* Under the name that it is started by, and under its own. */
static void add_program(struct layout *layout, const char *name)
{
    AUTO(freep) char *found = child_find_program(name);
    AUTO(freep) char *real = found ? realpath(found, NULL) : NULL;
    const char *paths[] = { real ? spell_out(layout, found) : NULL, real };

    for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
        if (paths[i] && !is_shown(layout, paths[i]))
            add_mount(layout, paths[i], MOUNT_READ);
}

/* A server can leave a link where it may write, and so choose what its next start mounts there. */
static int check_links(const struct layout *layout, const struct mount *writable)
{
    AUTO(freep) char *top = realpath(writable->path, NULL);

    for (const struct mount *mount = layout->mounts; mount < layout->mounts + layout->count;
         mount++) {
        if (mount->kind < MOUNT_READ || !lies_in(mount->path, writable->path))
            continue;
        AUTO(freep) char *real = realpath(mount->path, NULL);
        if (!top || !real || !lies_in(real, top))
            return log_error(-EINVAL,
                             "--isolate: a link takes %s out of %s, where the server can write",
                             mount->path, writable->path);
    }
    return 0;
}

/* A directory comes before what is mounted in it. */
static int compare_mounts(const void *one, const void *other)
{
    const struct mount *a = one, *b = other;
    return strcmp(a->path, b->path) ?: (int)a->kind - (int)b->kind;
}

static void add_words(struct buf *out, const char *const *words)
{
    for (; *words; words++)
        buf_add(out, *words, strlen(*words) + 1);
}

#define ADD_WORDS(out, ...) add_words(out, (const char *const[]){ __VA_ARGS__, NULL })

static void spell_mounts(struct buf *out, struct layout *layout)
{
    static const char *const binds[] = {
        [MOUNT_SYSTEM] = "--ro-bind-try", [MOUNT_READ] = "--ro-bind", [MOUNT_WRITE] = "--bind"
    };

    qsort(layout->mounts, layout->count, sizeof(*layout->mounts), compare_mounts);
    for (const struct mount *mount = layout->mounts; mount < layout->mounts + layout->count;
         mount++) {
        if (mount->kind == MOUNT_KERNEL)
            ADD_WORDS(out, strcmp(mount->path, "/dev") == 0 ? "--dev" : "--proc", mount->path);
        else if (mount->kind == MOUNT_SCRATCH)
            ADD_WORDS(out, "--size", SCRATCH_BYTES, "--tmpfs", mount->path);
        else
            ADD_WORDS(out, binds[mount->kind], mount->path, mount->path);
    }
    /* User 0 needs no capability to write to /proc/sys. */
    ADD_WORDS(out, "--remount-ro", "/dev", "--remount-ro", "/proc");
    if (!is_shown(layout, "/"))
        ADD_WORDS(out, "--remount-ro", "/");
}

static int spell_arguments(struct buf *out, const struct supervisor *supervisor,
                           const struct policy_server *entry)
{
    const struct supervisor_options *options = supervisor->options;
    AUTO(layout_free) struct layout layout = { .home = supervisor->child.home };

    add_roots(&layout, entry);
    for (size_t i = 0; i < options->exposed_count; i++)
        add_required(&layout, "--expose", options->exposed[i], MOUNT_READ);
    add_readable(&layout, entry);
    add_mount(&layout, "/proc", MOUNT_KERNEL);
    add_mount(&layout, "/dev", MOUNT_KERNEL);
    add_mount(&layout, "/dev/shm", MOUNT_SCRATCH);
    add_scratch(&layout, "/tmp");
    add_scratch(&layout, layout.home);
    add_program(&layout, options->command[0]);
    for (size_t i = 0; i < layout.count && layout.error == 0; i++)
        if (layout.mounts[i].kind == MOUNT_WRITE)
            layout.error = check_links(&layout, &layout.mounts[i]);

    add_words(out, always);
    if (policy_server_effects(entry)->lists[EFFECT_CONNECT].count == 0)
        ADD_WORDS(out, "--unshare-net");
    ADD_WORDS(out, "--unsetenv", "TMPDIR");
    spell_mounts(out, &layout);
    return layout.error;
}

int isolation_prepare(struct supervisor *supervisor)
{
    AUTO(buf_free) struct buf arguments = { 0 };
    AUTO(freep) char *bubblewrap = child_find_program("bwrap");
    struct identity root;
    struct placement placement = { 0 };

    if (!bubblewrap)
        return log_error(-ENOTSUP, "--isolate needs bwrap on PATH; install bubblewrap");
    child_describe(&supervisor->child, supervisor->options->command, &root);
    pods_locate(supervisor, root.pid, &placement);
    int r = spell_arguments(&arguments, supervisor,
                            choose(supervisor->rulebook.policy, &root, &root, &placement).entry);
    if (r < 0)
        return r;
    AUTO(closep) int fd = memfd_create("sandbox", MFD_CLOEXEC);
    if (fd < 0 || arguments.failed || file_write_all(fd, buf_text(&arguments)) < 0 ||
        lseek(fd, 0, SEEK_SET) < 0)
        return log_error(-ENOMEM, "out of memory for the sandbox");
    supervisor->child.sandbox_fd = MOVE_FD(fd);
    return 0;
}

/* The others are orphans that it has adopted. */
static pid_t find_eldest_child(pid_t parent)
{
    AUTO(closedirp) DIR *proc = opendir("/proc");
    uint64_t eldest_ticks = UINT64_MAX;
    pid_t eldest = 0;

    for (struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct identity identity;
        if (pid > 0 && identity_read_stat(pid, &identity) == 0 && identity.parent_pid == parent &&
            identity.start_ticks < eldest_ticks) {
            eldest = pid;
            eldest_ticks = identity.start_ticks;
        }
    }
    return eldest;
}

pid_t isolation_find_command(pid_t outer)
{
    pid_t init = find_eldest_child(outer);
    pid_t command = init ? find_eldest_child(init) : 0;

    return command ?: outer;
}
