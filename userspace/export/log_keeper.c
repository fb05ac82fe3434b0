#include "export/log_keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/packet.h"
#include "export/worker.h"

#define SUFFIX_ROOM sizeof(".4294967295")
#define LOCK_ATTEMPTS 200
#define JOIN_GRACE_NS NS_PER_S

struct log_keeper {
    struct log_rotation rotation;
    char *path;       /* without symbolic links */
    const char *name; /* its last part */
    int directory_fd;
    int fd;
    int socket_fd;
    bool running;
    bool failing;
    pthread_t thread;
};

struct file_name {
    char text[NAME_MAX + SUFFIX_ROOM];
};

/* Number 0 is the log itself. */
static struct file_name name_of(const struct log_keeper *keeper, unsigned number)
{
    struct file_name name;

    snprintf(name.text, sizeof(name.text), number ? "%s.%u" : "%s", keeper->name, number);
    return name;
}

/* Others may be able to write to the directory, and we are root. */
static int open_regular(const struct log_keeper *keeper, unsigned number, int flags)
{
    struct stat status;
    AUTO(closep)
    int fd = openat(keeper->directory_fd, name_of(keeper, number).text,
                    flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);

    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return S_ISREG(status.st_mode) ? MOVE_FD(fd) : -EINVAL;
}

static int reopen(struct log_keeper *keeper)
{
    int fd = open_regular(keeper, 0, O_RDWR | O_APPEND | O_CREAT);

    if (fd == -EACCES)
        fd = open_regular(keeper, 0, O_WRONLY | O_APPEND | O_CREAT);
    if (fd < 0)
        return fd;
    closep(&keeper->fd);
    keeper->fd = fd;
    return 0;
}

static bool look_up(const struct log_keeper *keeper, unsigned number, struct stat *status)
{
    return fstatat(keeper->directory_fd, name_of(keeper, number).text, status,
                   AT_SYMLINK_NOFOLLOW) == 0;
}

static bool has_the_name(const struct log_keeper *keeper)
{
    struct stat ours, named;

    return fstat(keeper->fd, &ours) == 0 && look_up(keeper, 0, &named) &&
           ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

static uint64_t size_of(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 ? status.st_size : 0;
}

/* No rename replaces a file and nothing is deleted until all have moved, so a failure or a crash
 * on the way costs no record. */
static int shift(const struct log_keeper *keeper)
{
    int directory = keeper->directory_fd;
    unsigned keep = keeper->rotation.keep, vacant = 1;
    struct stat status;

    while (look_up(keeper, vacant, &status))
        vacant++;
    for (unsigned to = vacant; to > 0; to--)
        if (renameat(directory, name_of(keeper, to - 1).text, directory, name_of(keeper, to).text))
            return -errno;
    for (unsigned number = vacant; keep && number > keep; number--)
        if (unlinkat(directory, name_of(keeper, number).text, 0) < 0)
            return -errno;
    return 0;
}

/* Another gate holds the lock while it rotates, and `verify` while it opens the files. */
static int lock(int fd)
{
    for (unsigned attempt = 0; flock(fd, LOCK_EX | LOCK_NB) < 0; attempt++) {
        if (errno != EWOULDBLOCK)
            break; /* this file system has no locks */
        if (attempt == LOCK_ATTEMPTS)
            return -EBUSY;
        usleep(1000);
    }
    return 0;
}

static int rotate(struct log_keeper *keeper)
{
    /* Not our usual descriptor, whose lock an engine would keep alive if we died. */
    AUTO(closep) int lock_fd = open_regular(keeper, 0, O_WRONLY | O_APPEND);

    int r = lock_fd < 0 ? lock_fd : lock(lock_fd);
    if (r == -ENOENT || !has_the_name(keeper))
        return reopen(keeper);
    if (r == 0)
        r = shift(keeper);
    int reopened = has_the_name(keeper) ? 0 : reopen(keeper);
    if (lock_fd >= 0)
        flock(lock_fd, LOCK_UN); /* a child that was forked just now has a copy */
    return r < 0 ? r : reopened;
}

static void tend(struct log_keeper *keeper)
{
    uint64_t max_bytes = keeper->rotation.max_bytes;
    const char *action = "reopen";

    int r = has_the_name(keeper) ? 0 : reopen(keeper);
    if (r == 0 && max_bytes && size_of(keeper->fd) + LOG_LINE_ROOM > max_bytes) {
        action = "rotate";
        r = rotate(keeper);
    }
    if (r < 0 && !keeper->failing && worker_can_warn())
        log_warning("cannot %s %s, so records go on to the file that is open: %s", action,
                    keeper->path, strerror(-r));
    keeper->failing = r < 0;
}

static void *serve(void *context)
{
    struct log_keeper *keeper = context;
    struct log_answer answer = { .max_bytes = keeper->rotation.max_bytes };

    while (TEMP_FAILURE_RETRY(read(keeper->socket_fd, &answer.token, sizeof(answer.token))) > 0) {
        tend(keeper);
        AUTO(closep) int older_fd = size_of(keeper->fd) ? -1 : open_regular(keeper, 1, O_RDONLY);
        packet_send(keeper->socket_fd, (struct text){ (const char *)&answer, sizeof(answer) },
                    (int[]){ keeper->fd, older_fd }, MSG_DONTWAIT);
    }
    return NULL;
}

static int find_directory(struct log_keeper *keeper, const char *path)
{
    keeper->path = realpath(path, NULL);
    if (!keeper->path)
        return -ENOENT;
    keeper->name = strrchr(keeper->path, '/') + 1;
    AUTO(freep) char *directory = strndup(keeper->path, keeper->name - keeper->path);
    keeper->directory_fd = directory ? open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    return keeper->directory_fd < 0 ? -errno : reopen(keeper);
}

static int check_rotation(const struct log_keeper *keeper)
{
    if (!keeper->rotation.max_bytes)
        return 0;
    if (strlen(keeper->name) + SUFFIX_ROOM > NAME_MAX)
        return -ENAMETOOLONG;
    return faccessat(keeper->directory_fd, ".", W_OK, AT_EACCESS) < 0 ? -errno : 0;
}

int log_keeper_open(const char *path, struct log_rotation rotation, struct log_keeper **ret)
{
    AUTO(closep) int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600);
    AUTO(closep) int writer_fd = -1;
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return log_errno(-errno, "cannot open the log %s", path);
    AUTO(log_keeper_freep) struct log_keeper *keeper = malloc(sizeof(*keeper));
    if (!keeper)
        return log_errno(-ENOMEM, "cannot open the log %s", path);
    *keeper = (struct log_keeper){ rotation, .directory_fd = -1, .fd = -1, .socket_fd = -1 };

    /* What has no name to look after is written as a stream. */
    int r = S_ISREG(status.st_mode) ? find_directory(keeper, path) : -ESPIPE;
    if (r < 0 && !rotation.max_bytes)
        return MOVE_FD(fd);
    if (r == -ESPIPE)
        return log_error(-EINVAL, "--log-max-size: %s is not a regular file", path);
    if (r == 0)
        r = check_rotation(keeper);
    if (r < 0)
        return log_errno(r, "--log-max-size: cannot rotate %s", path);

    r = packet_pair(&keeper->socket_fd, &writer_fd);
    if (r == 0)
        r = worker_start(&keeper->thread, serve, keeper);
    if (r < 0)
        return log_errno(r, "cannot look after the log %s", path);
    keeper->running = true;
    *ret = MOVE(keeper);
    return MOVE_FD(writer_fd);
}

void log_keeper_free(struct log_keeper *keeper)
{
    if (!keeper)
        return;
    if (keeper->running) {
        struct timespec last_moment = timespec_of(monotonic_ns() + JOIN_GRACE_NS);
        shutdown(keeper->socket_fd, SHUT_RDWR);
        if (pthread_clockjoin_np(keeper->thread, NULL, CLOCK_MONOTONIC, &last_moment) != 0)
            return; /* it is stuck on the disk, and still uses all this */
    }
    closep(&keeper->socket_fd);
    closep(&keeper->fd);
    closep(&keeper->directory_fd);
    free(keeper->path);
    free(keeper);
}
