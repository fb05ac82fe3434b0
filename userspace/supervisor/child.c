#include "supervisor/child.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/wait.h>

#include "base/buf.h"
#include "base/log.h"
#include "base/packet.h"
#include "engine/confine.h"
#include "supervisor/effects_landlock.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127
}; /* as in the shell */

/* What releases the child says what the descriptor that comes with it is. */
#define RELEASE_LANDLOCK '!'
#define RELEASE_SANDBOX 's'

static const struct passwd *find_user(const char *user)
{
    const struct passwd *account = getpwnam(user);
    char *end;
    unsigned long uid = strtoul(user, &end, 10);

    return account || end == user || *end || uid != (uid_t)uid ? account : getpwuid((uid_t)uid);
}

static int become_user(const struct passwd *account)
{
    if (initgroups(account->pw_name, account->pw_gid) < 0 || setgid(account->pw_gid) < 0 ||
        setuid(account->pw_uid) < 0 || setenv("HOME", account->pw_dir, true) < 0 ||
        setenv("USER", account->pw_name, true) < 0 || setenv("LOGNAME", account->pw_name, true) < 0)
        return log_errno(-errno, "cannot become user %s", account->pw_name);
    return 0;
}

char *child_find_program(const char *name)
{
    if (strchr(name, '/'))
        return access(name, F_OK) == 0 ? strdup(name) : NULL;

    AUTO(freep) char *directories = strdup(getenv("PATH") ?: "/bin:/usr/bin");
    char *rest = directories;
    for (const char *directory; (directory = strsep(&rest, ":"));) {
        AUTO(buf_free) struct buf path = { 0 };
        buf_printf(&path, "%s/%s", *directory ? directory : ".", name);
        if (access(buf_string(&path), X_OK) == 0)
            return strdup(buf_string(&path));
    }
    return NULL;
}

static _Noreturn void give_up(const char *program, int error)
{
    log_errno(error, "cannot run %s", program);
    _exit(error == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* The command is looked up here, since its working directory may not be in the sandbox. */
static _Noreturn void run_in_sandbox(int arguments_fd, char *const *command)
{
    AUTO(buf_free) struct buf number = { 0 }, program = { 0 };
    AUTO(freep) char *found = child_find_program(command[0]), *cwd = getcwd(NULL, 0);
    size_t count = 0;

    if (!found)
        give_up(command[0], -ENOENT);
    int r = geteuid() == 0 ? confine_devices() : 0;
    if (r < 0)
        give_up("a sandbox as root", r);
    while (command[count])
        count++;
    buf_printf(&number, "%d", arguments_fd);
    if (found[0] != '/')
        buf_printf(&program, "%s/", cwd ?: "");
    buf_add_string(&program, found);
    const char *head[] = { "bwrap", "--args", buf_string(&number), "--", buf_string(&program) };
    AUTO(freep) char **words = calloc(ARRAY_SIZE(head) + count, sizeof(*words));
    if (words && fcntl(arguments_fd, F_SETFD, 0) == 0) {
        memcpy(words, head, sizeof(head));
        memcpy(words + ARRAY_SIZE(head), command + 1, count * sizeof(*words));
        execvp(head[0], words);
    }
    give_up(head[0], -errno);
}

static _Noreturn void run_when_released(int release_fd, char *const *command,
                                        const struct passwd *account)
{
    int fds[PACKET_FDS];
    char byte;

    if (packet_receive(release_fd, &byte, 1, fds, 0) != 1 || (account && become_user(account) < 0))
        _exit(EXIT_CANNOT_RUN);
    if (byte == RELEASE_SANDBOX)
        run_in_sandbox(fds[0], command);
    int r = fds[0] < 0 ? 0 : landlock_enter(fds[0]);
    if (r < 0) {
        log_errno(r, "cannot enter Landlock");
        _exit(EXIT_CANNOT_RUN);
    }
    execvp(command[0], command);
    give_up(command[0], -errno);
}

int child_fork(struct child *child, char *const *command, const char *user)
{
    const struct passwd *account = user ? find_user(user) : NULL;
    AUTO(closep) int wait_fd = -1, release_fd = -1;

    if (user && !account)
        return log_error(-EINVAL, "--user: there is no user '%s'", user);
    if (packet_pair(&wait_fd, &release_fd) < 0)
        return log_errno(-errno, "cannot start %s", command[0]);

    pid_t pid = fork();
    if (pid < 0)
        return log_errno(-errno, "cannot start %s", command[0]);
    if (pid == 0) {
        closep(&release_fd);
        run_when_released(wait_fd, command, account);
    }
    *child = (struct child){ .pid = pid,
                             .release_fd = MOVE_FD(release_fd),
                             .landlock_fd = -1,
                             .sandbox_fd = -1,
                             .uid = account ? account->pw_uid : geteuid() };
    const char *home = account ? account->pw_dir : getenv("HOME");
    snprintf(child->home, sizeof(child->home), "%s", home && home[0] == '/' ? home : "/");
    return 0;
}

void child_describe(const struct child *child, char *const *command, struct identity *ret)
{
    AUTO(freep) char *found = child_find_program(command[0]);
    AUTO(freep) char *exe = found ? realpath(found, NULL) : NULL;
    AUTO(buf_free) struct buf cmdline = { 0 };

    *ret = (struct identity){ .pid = child->pid, .uid = child->uid, .parent_pid = getppid() };
    for (size_t i = 0; command[i]; i++)
        buf_printf(&cmdline, "%s%s", i ? " " : "", command[i]);
    snprintf(ret->cmdline, sizeof(ret->cmdline), "%s", buf_string(&cmdline));
    snprintf(ret->exe, sizeof(ret->exe), "%s", exe ? exe : "");
}

int child_release(struct child *child)
{
    AUTO(closep) int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    bool is_isolated = child->sandbox_fd >= 0;
    const char byte = is_isolated ? RELEASE_SANDBOX : RELEASE_LANDLOCK;
    const int fds[] = { is_isolated ? child->sandbox_fd : child->landlock_fd, -1 };

    /* From here the server alone has the client's pipes, so each sees the other close them. */
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        packet_send(child->release_fd, (struct text){ &byte, 1 }, fds, 0) < 0)
        return log_errno(-errno, "cannot start the server");
    closep(&child->landlock_fd);
    closep(&child->sandbox_fd);
    closep(&child->release_fd);
    return 0;
}

void child_free(struct child *child)
{
    if (child->pid && child->release_fd >= 0) {
        closep(&child->landlock_fd);
        closep(&child->sandbox_fd);
        closep(&child->release_fd);
        waitpid(child->pid, NULL, 0);
    }
}
