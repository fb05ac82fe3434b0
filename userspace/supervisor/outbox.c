#include "supervisor/outbox.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "engine/slots.h"
#include "supervisor/targets.h"

#define OUTBOX_BYTES (16 * MIB)
#define ALL_OUTBOX_BYTES (128 * MIB)
#define SEARCHED_DESCRIPTORS 256
#define SHORTEST_RETRY_NS (100 * NS_PER_US)
#define LATE_NS (5 * NS_PER_S)
#define LONGEST_RETRY_NS (20 * NS_PER_MS)
/* Our copy of a dead server's stdout keeps its client from seeing the end. */
#define LINGER_NS (2 * NS_PER_S)

struct outbox {
    uint32_t stream;
    int fd;
    bool is_socket;
    struct buf lines;
    size_t sent;
    bool torn;          /* a line of ours is half written */
    bool needs_newline; /* the server died in the middle of one of its own */
    bool reported_late;
    uint64_t progress_ns;
    uint64_t closed_ns;
};

static int borrow_if_output(struct probes *probes, const struct stream *stream, int pidfd, int fd)
{
    AUTO(closep) int copy = pidfd_getfd(pidfd, fd, 0);
    return copy >= 0 && probes_is_file(probes, copy, &stream->out) ? MOVE_FD(copy) : -1;
}

static int borrow_from(struct probes *probes, const struct stream *stream, uint32_t pid, int fd)
{
    AUTO(closep) int pidfd = pid ? pidfd_open((pid_t)pid, 0) : -1;
    return pidfd < 0 ? -1 : borrow_if_output(probes, stream, pidfd, fd);
}

/* The server may have moved its stdout, or the reader may be a relay that does not have it. */
static int borrow_output(struct supervisor *supervisor, const struct hold *hold)
{
    struct probes *probes = &supervisor->probes;
    int reader = targets_pidfd(supervisor, (pid_t)hold->pid);
    struct stream stream;

    if (probes_get_stream(probes, hold->stream, &stream) < 0)
        return -1;
    int fd = borrow_if_output(probes, &stream, reader, STDOUT_FILENO);
    if (fd < 0)
        fd = borrow_from(probes, &stream, stream.writer_pid, stream.writer_fd);
    if (fd < 0)
        fd = borrow_from(probes, &stream, stream.root_pid, STDOUT_FILENO);
    for (int candidate = 0; fd < 0 && candidate < SEARCHED_DESCRIPTORS; candidate++)
        fd = borrow_if_output(probes, &stream, reader, candidate);
    return fd;
}

/* We must never block, and O_NONBLOCK on a borrowed description would be the server's too. */
static int reopen_without_blocking(int fd)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static struct outbox *open_outbox(struct supervisor *supervisor, const struct hold *hold)
{
    AUTO(closep) int borrowed = borrow_output(supervisor, hold);
    struct stat status;

    /* A descriptor that the server could not write to itself is not for us to reopen. */
    if (borrowed < 0 || fstat(borrowed, &status) < 0 ||
        (fcntl(borrowed, F_GETFL) & O_ACCMODE) == O_RDONLY)
        return NULL;
    bool may_block = S_ISFIFO(status.st_mode) || isatty(borrowed);
    AUTO(closep) int fd = may_block ? reopen_without_blocking(borrowed) : MOVE_FD(borrowed);
    AUTO(freep) struct outbox *outbox = fd < 0 ? NULL : malloc(sizeof(*outbox));
    if (!outbox || table_put(&supervisor->outboxes, TABLE_KEY(hold->stream), outbox) < 0)
        return NULL;
    *outbox = (struct outbox){
        .stream = hold->stream,
        .fd = MOVE_FD(fd),
        .is_socket = S_ISSOCK(status.st_mode),
        .progress_ns = monotonic_ns(),
    };
    return MOVE(outbox);
}

static void count_lost(struct supervisor *supervisor, struct text lines)
{
    uint64_t count = 0;

    for (size_t i = 0; i < lines.len; i++)
        count += lines.ptr[i] == '\n';
    if (count)
        board_count_loss(supervisor->probes.board, LOSS_REPLY, count);
}

static struct text unsent(const struct outbox *outbox)
{
    return text_skip(buf_text(&outbox->lines), outbox->sent);
}

static void close_outbox(struct supervisor *supervisor, struct outbox *outbox)
{
    count_lost(supervisor, unsent(outbox));
    supervisor->outbox_bytes -= unsent(outbox).len;
    table_remove(&supervisor->outboxes, TABLE_KEY(outbox->stream));
    close(outbox->fd);
    buf_free(&outbox->lines);
    free(outbox);
}

/* Returns the bytes written, which are 0 if the server is writing or in the middle of a line. */
static ssize_t write_between_lines(struct reply_write *reply, const struct outbox *outbox,
                                   struct text bytes)
{
    bool at_once = outbox->torn || outbox->closed_ns;
    struct iovec *vector = (void *)reply; /* it starts with one */

    *reply = (struct reply_write){
        .iov_base = (uintptr_t)bytes.ptr,
        .iov_len = at_once ? bytes.len : 0,
        .wanted_len = bytes.len,
        .stream = at_once ? 0 : outbox->stream,
    };
    ssize_t len = outbox->is_socket
                      ? sendmsg(outbox->fd, &(struct msghdr){ .msg_iov = vector, .msg_iovlen = 1 },
                                MSG_DONTWAIT | MSG_NOSIGNAL)
                      : writev(outbox->fd, vector, 1);
    __atomic_store_n(&reply->stream, 0, __ATOMIC_RELAXED);
    return len >= 0 ? len : errno == EAGAIN ? 0 : -errno;
}

/* Whole lines, and few enough that the kernel writes all of them or none. */
static struct text next_lines(const struct outbox *outbox)
{
    struct text lines = unsent(outbox);

    lines.len = MIN(lines.len, PIPE_BUF);
    const char *end = memrchr(lines.ptr, '\n', lines.len);
    return (struct text){ lines.ptr, end ? (size_t)(end + 1 - lines.ptr) : lines.len };
}

/* Returns whether the outbox is still open. */
static bool send_what_we_can(struct supervisor *supervisor, struct outbox *outbox)
{
    ssize_t len = 1;

    while (len > 0 && unsent(outbox).len) {
        struct text bytes = outbox->needs_newline ? TEXT("\n") : next_lines(outbox);
        len = write_between_lines(supervisor->probes.reply, outbox, bytes);
        if (len <= 0)
            break;
        outbox->progress_ns = monotonic_ns();
        outbox->torn = bytes.ptr[len - 1] != '\n';
        if (!outbox->needs_newline) {
            outbox->sent += len;
            supervisor->outbox_bytes -= len;
        }
        outbox->needs_newline = false;
    }
    if (len == 0 && !(outbox->closed_ns && monotonic_ns() > outbox->closed_ns + LINGER_NS))
        return true;
    close_outbox(supervisor, outbox);
    return false;
}

void outbox_post(struct supervisor *supervisor, const struct hold *hold, struct text replies)
{
    if (replies.len == 0)
        return;
    struct outbox *outbox = table_get(&supervisor->outboxes, TABLE_KEY(hold->stream));
    if (!outbox)
        outbox = open_outbox(supervisor, hold);
    if (!outbox) {
        count_lost(supervisor, replies);
        return;
    }

    if (outbox->sent > unsent(outbox).len) {
        buf_drop_front(&outbox->lines, outbox->sent);
        outbox->sent = 0;
    }
    bool fits = unsent(outbox).len + replies.len <= OUTBOX_BYTES &&
                supervisor->outbox_bytes + replies.len <= ALL_OUTBOX_BYTES;
    if (fits)
        buf_add_text(&outbox->lines, replies);
    if (fits && !outbox->lines.failed)
        supervisor->outbox_bytes += replies.len;
    else
        count_lost(supervisor, replies);
    send_what_we_can(supervisor, outbox);
}

uint64_t outbox_flush(struct supervisor *supervisor)
{
    uint64_t wait_ns = UINT64_MAX;

    TABLE_EACH(entry, &supervisor->outboxes) {
        struct outbox *outbox = entry->value;
        if (!send_what_we_can(supervisor, outbox))
            continue;
        uint64_t stalled_ns = monotonic_ns() - outbox->progress_ns;
        if (stalled_ns > LATE_NS && !outbox->reported_late) {
            outbox->reported_late = true;
            board_count_loss(supervisor->probes.board, LOSS_REPLY_LATE, 1);
        }
        uint64_t backoff_ns = SHORTEST_RETRY_NS + stalled_ns / 16;
        wait_ns = MIN(wait_ns, MIN(backoff_ns, LONGEST_RETRY_NS));
    }
    return wait_ns;
}

void outbox_note_closed(struct supervisor *supervisor, uint32_t stream, bool mid_line)
{
    struct outbox *outbox = table_get(&supervisor->outboxes, TABLE_KEY(stream));

    if (outbox) {
        outbox->closed_ns = monotonic_ns();
        outbox->needs_newline = mid_line;
    }
}

void outbox_free(struct supervisor *supervisor)
{
    TABLE_EACH(entry, &supervisor->outboxes)
        close_outbox(supervisor, entry->value);
    table_free(&supervisor->outboxes);
}
