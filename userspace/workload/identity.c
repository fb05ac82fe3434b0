#include "workload/identity.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"

enum {
    STAT_PARENT = 4,
    STAT_START = 22
}; /* field numbers, as in proc(5) */

int identity_open_process(pid_t pid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d", pid);
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 ? fd : errno == ENOENT ? -ESRCH : -errno;
}

/* The name is in brackets and may itself hold brackets and spaces. */
static int read_stat(int process, struct identity *identity)
{
    AUTO(buf_free) struct buf stat = { 0 };
    int r = file_read_at(process, "stat", 4 * KIB, &stat);
    if (r < 0)
        return r;

    const char *name = strchr(buf_string(&stat), '(');
    const char *field = strrchr(buf_string(&stat), ')');
    if (!name || !field || field < name)
        return -EBADMSG;
    snprintf(identity->name, sizeof(identity->name), "%.*s", (int)(field - name - 1), name + 1);
    for (int number = 3; number <= STAT_START; number++) {
        field = strchr(field + 1, ' ');
        if (!field)
            return -EBADMSG;
        if (number == STAT_PARENT)
            identity->parent_pid = (pid_t)strtol(field, NULL, 10);
    }
    identity->start_ticks = strtoull(field, NULL, 10);
    return 0;
}

static int read_uid(int process, struct identity *identity)
{
    AUTO(buf_free) struct buf status = { 0 };
    int r = file_read_at(process, "status", 4 * KIB, &status);
    if (r < 0 && r != -EFBIG)
        return r;

    const char *real = strstr(buf_string(&status), "\nUid:\t");
    const char *effective = real ? strchr(real + strlen("\nUid:\t"), '\t') : NULL;
    if (!effective)
        return -EBADMSG;
    identity->uid = (uid_t)strtoul(effective, NULL, 10);
    return 0;
}

static int read_cmdline(int process, struct identity *identity)
{
    AUTO(buf_free) struct buf arguments = { 0 };
    int r = file_read_at(process, "cmdline", sizeof(identity->cmdline) - 1, &arguments);
    if (r < 0 && r != -EFBIG)
        return r;

    while (arguments.len && arguments.ptr[arguments.len - 1] == '\0')
        arguments.len--;
    for (size_t i = 0; i < arguments.len; i++)
        identity->cmdline[i] = arguments.ptr[i] ? arguments.ptr[i] : ' ';
    return 0;
}

static void read_exe(int process, struct identity *identity)
{
    const struct text deleted = TEXT(" (deleted)");
    ssize_t len = readlinkat(process, "exe", identity->exe, sizeof(identity->exe) - 1);

    /* A server must keep its policy entry when a package upgrade replaces its binary. */
    if (len > (ssize_t)deleted.len && strcmp(identity->exe + len - deleted.len, deleted.ptr) == 0)
        identity->exe[len - deleted.len] = '\0';
}

int identity_read_stat(pid_t pid, struct identity *ret)
{
    AUTO(closep) int process = identity_open_process(pid);

    *ret = (struct identity){ .pid = pid };
    return process < 0 ? process : read_stat(process, ret);
}

int identity_read(pid_t pid, struct identity *ret)
{
    AUTO(closep) int process = identity_open_process(pid);
    if (process < 0)
        return process;

    *ret = (struct identity){ .pid = pid };
    int r = read_stat(process, ret);
    if (r == 0)
        r = read_uid(process, ret);
    if (r == 0)
        r = read_cmdline(process, ret);
    if (r < 0)
        return r;
    read_exe(process, ret);
    return 0;
}
