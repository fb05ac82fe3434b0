#include "cli/control.h"

#include <dirent.h>
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/log.h"
#include "base/packet.h"

#define REPLY_BYTES (128 * KIB)
#define PATIENCE_S 30

static int ask(int directory, const char *name, struct text request, struct buf *reply)
{
    const struct timeval patience = { .tv_sec = PATIENCE_S };
    struct sockaddr_un address = packet_address(directory, name);
    AUTO(closep) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        send(fd, request.ptr, request.len, MSG_NOSIGNAL) < 0)
        return -errno;
    if (!buf_extend(reply, REPLY_BYTES))
        return -ENOMEM;
    ssize_t len = recv(fd, reply->ptr, reply->len, 0);
    if (len <= 0)
        return len == 0 ? -ECONNRESET : errno == EAGAIN ? -ETIMEDOUT : -errno;
    buf_truncate(reply, len);
    return 0;
}

int control_ask_all(const char *state_path, struct text request,
                    void (*take_reply)(void *context, pid_t gate, struct text reply), void *context)
{
    AUTO(buf_free) struct buf path = { 0 };
    int replies = 0, failure = 0;

    buf_printf(&path, "%s/control", state_path);
    AUTO(closedirp) DIR *directory = opendir(buf_string(&path));
    if (!directory)
        return errno == ENOENT ? 0 : log_errno(-errno, "cannot read %s", buf_string(&path));
    for (struct dirent *entry; (entry = readdir(directory));) {
        AUTO(buf_free) struct buf reply = { 0 };
        pid_t gate = (pid_t)strtol(entry->d_name, NULL, 10);
        if (gate <= 0)
            continue;
        int r = ask(dirfd(directory), entry->d_name, request, &reply);
        if (r == 0) {
            take_reply(context, gate, buf_text(&reply));
            replies++;
        } else if (r != -ECONNREFUSED && r != -ENOENT) { /* those are left by a gate that died */
            failure = log_errno(r, "the gate with process id %d did not answer", gate);
        }
    }
    return failure ? failure : replies;
}

static void take_reload_reply(void *failed, pid_t gate, struct text reply)
{
    if (!text_is(reply, "ok"))
        *(bool *)failed =
            log_error(true, "the gate with process id %d says: %.*s", gate, TEXT_ARGS(reply));
}

int control_reload_all(const char *state_path)
{
    bool failed = false;
    int r = control_ask_all(state_path, TEXT("reload"), take_reload_reply, &failed);

    return failed ? -EREMOTEIO : r;
}
