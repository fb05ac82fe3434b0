#include "cli/control.h"

#include <dirent.h>
#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/log.h"
#include "base/packet.h"

#define PACKET_BYTES (128 * KIB)

struct question {
    struct text request;
    unsigned patience_s;
    bool is_document;
    control_reply_fn *take_reply;
    void *context;
};

/* Returns its length, or 0 at the end. */
static ssize_t add_packet(int fd, struct buf *reply)
{
    size_t kept = reply->len;
    char *room = buf_extend(reply, PACKET_BYTES);

    if (!room)
        return -ENOMEM;
    ssize_t len = TEMP_FAILURE_RETRY(recv(fd, room, PACKET_BYTES, 0));
    buf_truncate(reply, kept + MAX(len, 0));
    return len >= 0 ? len : errno == EAGAIN ? -ETIMEDOUT : -errno;
}

static int ask(int directory, const char *name, const struct question *question, struct buf *reply)
{
    const struct timeval patience = { .tv_sec = question->patience_s };
    struct sockaddr_un address = packet_address(directory, name);
    AUTO(closep) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    ssize_t len;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) < 0 ||
        TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, sizeof(address))) < 0)
        return errno == EAGAIN ? -ETIMEDOUT : -errno;
    /* A gate that will not listen has said why. */
    int r = packet_send(fd, question->request, NULL, 0);
    if (r < 0 && r != -EPIPE)
        return r;
    do
        len = add_packet(fd, reply);
    while (len > 0);
    return len < 0 ? (int)len : reply->len ? 0 : -ECONNRESET;
}

static int ask_all(const char *state_path, const struct question *question)
{
    AUTO(buf_free) struct buf path = { 0 };
    int replies = 0, failure = 0;

    buf_printf(&path, "%s/control", state_path);
    AUTO(closedirp) DIR *directory = opendir(buf_string(&path));
    if (!directory && errno == EACCES)
        return log_error(-EACCES, "cannot read %s: this needs root", buf_string(&path));
    if (!directory)
        return errno == ENOENT ? 0 : log_errno(-errno, "cannot read %s", buf_string(&path));
    for (struct dirent *entry; (entry = readdir(directory));) {
        AUTO(buf_free) struct buf reply = { 0 };
        pid_t gate = (pid_t)strtol(entry->d_name, NULL, 10);
        if (gate <= 0)
            continue;
        int r = ask(dirfd(directory), entry->d_name, question, &reply);
        if (r == 0 && question->is_document && text_starts_with(buf_text(&reply), TEXT("error:"))) {
            failure =
                log_error(-EREMOTEIO, "the gate with process id %d says: %s", gate, reply.ptr);
        } else if (r == 0) {
            question->take_reply(question->context, gate, buf_text(&reply));
            replies++;
        } else if (r != -ECONNREFUSED && r != -ENOENT) { /* those are left by a gate that died */
            failure = log_errno(r, "the gate with process id %d did not answer", gate);
        }
    }
    return failure ? failure : replies;
}

int control_ask_all(const char *state_path, struct text request, control_reply_fn *take_reply,
                    void *context)
{
    return ask_all(state_path,
                   &(struct question){ request, CONTROL_PATIENCE_S, false, take_reply, context });
}

int control_fetch_all(const char *state_path, const char *document, unsigned patience_s,
                      control_reply_fn *take_reply, void *context)
{
    return ask_all(state_path,
                   &(struct question){ text_of(document), patience_s, true, take_reply, context });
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
