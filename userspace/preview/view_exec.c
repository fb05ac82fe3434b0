/* What a command can see. */
#include <errno.h>

#include "preview/view_warden.h"

#define MAX_ARGUMENTS (8 * PREVIEW_MAX_ITEMS + 128)
#define HANDSHAKE "echo >&0 && read -r go && exec \"$@\" </dev/null"

static const char *const system_paths[] = {
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc/passwd",
    "/etc/group",
    "/etc/localtime",
    "/etc/ld.so.cache",
    "/etc/alternatives",
};

struct arguments {
    const char *items[MAX_ARGUMENTS + 1];
    size_t count;
};

#define ADD(arguments, ...)                                                                        \
    add(arguments, (const char *const[]){ __VA_ARGS__ },                                           \
        ARRAY_SIZE(((const char *const[]){ __VA_ARGS__ })))

static void add(struct arguments *arguments, const char *const *items, size_t count)
{
    for (size_t i = 0; i < count && arguments->count < MAX_ARGUMENTS; i++)
        arguments->items[arguments->count++] = items[i];
}

static bool is_in_system(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(system_paths); i++) {
        size_t len = strlen(system_paths[i]);
        if (strncmp(path, system_paths[i], len) == 0 && path[len] == '/')
            return true;
    }
    return false;
}

static void add_mounts(struct arguments *arguments, const struct view_job *job, const char *size)
{
    const char *program = job->command->arguments.items[0], *tree = job->repository->path;
    const struct string_list *mounts = &job->rules->mounts;

    for (size_t i = 0; i < ARRAY_SIZE(system_paths); i++)
        ADD(arguments, "--ro-bind-try", system_paths[i], system_paths[i]);
    /* User 0 needs no capability to write to /proc/sys. */
    ADD(arguments, "--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev");
    ADD(arguments, "--size", size, "--tmpfs", "/tmp");
    if (program[0] == '/' && !is_in_system(program))
        ADD(arguments, "--ro-bind", program, program);
    for (size_t i = 0; i < mounts->count; i++)
        ADD(arguments, "--ro-bind", mounts->items[i], mounts->items[i]);
    ADD(arguments, "--overlay-src", tree, "--tmp-overlay", tree, "--chdir", tree);
    ADD(arguments, "--remount-ro", "/");
}

static int add_environment(struct arguments *arguments, const struct string_list *environment,
                           struct arena *arena)
{
    ADD(arguments, "--setenv", "PATH", "/usr/local/bin:/usr/bin:/bin", "--setenv", "HOME", "/tmp");
    ADD(arguments, "--setenv", "LANG", "C.UTF-8");
    for (size_t i = 0; i < environment->count; i++) {
        const char *item = environment->items[i];
        size_t len = strcspn(item, "=");
        const char *name = arena_copy(arena, (struct text){ item, len });
        if (!name)
            return -ENOMEM;
        ADD(arguments, "--setenv", name, item + len + 1);
    }
    return 0;
}

int view_exec(const struct view_job *job)
{
    AUTO(arena_free) struct arena arena = { 0 };
    struct arguments arguments = { 0 };
    char size[32];

    snprintf(size, sizeof(size), "%zu", job->rules->limits.memory_bytes);
    ADD(&arguments, "bwrap", "--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc");
    ADD(&arguments, "--unshare-uts", "--unshare-cgroup", "--disable-userns", "--cap-drop", "ALL");
    ADD(&arguments, "--die-with-parent", "--new-session");
    add_mounts(&arguments, job, size);
    int r = add_environment(&arguments, &job->rules->environment, &arena);
    if (r < 0)
        return r;
    ADD(&arguments, "--", "/bin/sh", "-c", HANDSHAKE, job->command->name);
    add(&arguments, job->command->arguments.items, job->command->arguments.count);
    if (arguments.count == MAX_ARGUMENTS)
        return -E2BIG;
    /* The command can read bubblewrap's environment, so that gets none. */
    execvpe("bwrap", (char *const *)arguments.items, (char *const[]){ NULL });
    return -errno;
}
