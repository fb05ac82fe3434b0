#include "supervisor/held.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/log.h"
#include "engine/slots.h"
#include "supervisor/mappings.h"
#include "supervisor/targets.h"

#define BLANK_BYTES (16 * KIB)

int held_copy(const struct holds *holds, uint64_t ticket, struct hold *ret)
{
    const struct hold *slot = &holds->slots[SLOT_OF(ticket)];

    /* Tickets are never reused: seeing it before and after shows that the copy is of one hold. */
    if (!ticket || __atomic_load_n(&slot->ticket, __ATOMIC_ACQUIRE) != ticket ||
        !__atomic_load_n(&slot->deadline_ns, __ATOMIC_ACQUIRE))
        return -ESTALE;
    *ret = *slot;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&slot->ticket, __ATOMIC_RELAXED) == ticket ? 0 : -ESTALE;
}

int held_find(const struct probes *probes, uint64_t ticket, struct hold *ret)
{
    enum attendance attendance = probes_attendance(probes);
    uint64_t word = __atomic_load_n(&probes->board->verdicts[SLOT_OF(ticket)], __ATOMIC_ACQUIRE);

    if (held_copy(probes->holds, ticket, ret) < 0 || word == SLOT_WORD(ticket, SLOT_ANSWERED) ||
        attendance == DISARMED || (attendance != ATTENDED && !(ret->flags & EVENT_CLOSES)))
        return -ESTALE;
    /* Once a hold expires its buffer is the server's again, so we keep well clear of that. */
    return ret->deadline_ns < monotonic_ns() + probes->settings->max_hold_ns / 10 ? -ETIME : 0;
}

/* Returns how many segments the buffer has. */
static int read_segments(const struct hold *hold, struct iovec segments[IOV_MAX])
{
    const struct user_buffer *buffer = &hold->buffer;

    if (buffer->vector_len == 0) {
        segments[0] = (struct iovec){ (void *)buffer->address, buffer->len };
        return 1;
    }
    size_t count = MIN(buffer->vector_len, IOV_MAX);
    struct iovec here = { segments, count * sizeof(*segments) };
    struct iovec there = { (void *)buffer->address, here.iov_len };
    ssize_t len = process_vm_readv((pid_t)hold->tid, &here, 1, &there, 1, 0);
    return len == (ssize_t)here.iov_len ? (int)count : len < 0 ? -errno : -EFAULT;
}

/* Likewise, less the first `offset` bytes of what is held. */
static int find_segments(const struct hold *hold, size_t offset, struct iovec segments[IOV_MAX])
{
    int count = read_segments(hold, segments);

    offset += hold->skip;
    for (int i = 0; i < count && offset; i++) {
        size_t skipped = MIN(offset, segments[i].iov_len);
        segments[i] =
            (struct iovec){ (char *)segments[i].iov_base + skipped, segments[i].iov_len - skipped };
        offset -= skipped;
    }
    return count;
}

int held_read(const struct hold *hold, char *bytes)
{
    struct iovec segments[IOV_MAX], here = { bytes, held_len(hold) };

    int count = find_segments(hold, 0, segments);
    if (count < 0)
        return count;
    ssize_t len = process_vm_readv((pid_t)hold->tid, &here, 1, segments, count, 0);
    return len == (ssize_t)here.iov_len ? 0 : len < 0 ? -errno : -EFAULT;
}

int held_rewrite(const struct hold *hold, size_t offset, struct text bytes)
{
    struct iovec segments[IOV_MAX], here = { (void *)bytes.ptr, bytes.len };

    if (offset > held_len(hold) || bytes.len > held_len(hold) - offset)
        return -ERANGE;
    if (bytes.len == 0)
        return 0;
    int count = find_segments(hold, offset, segments);
    if (count < 0)
        return count;
    /* A result that is sent from a mapped file must not be masked on disk. */
    if (hold->is_write && mappings_are_shared((pid_t)hold->tid, segments, count))
        return -EROFS;
    ssize_t len = process_vm_writev((pid_t)hold->tid, &here, 1, segments, count, 0);
    return len == (ssize_t)bytes.len ? 0 : len < 0 ? -errno : -EFAULT;
}

/* On stdio, to a blank line. An HTTP parser must find an error instead, and give up. */
static int blank(const struct hold *hold)
{
    size_t len = held_len(hold);
    char filler[BLANK_BYTES];
    int r = 0;

    memset(filler, hold->stream & ID_CONNECTION ? '\0' : ' ', sizeof(filler));
    for (size_t done = 0; r == 0 && done < len; done += sizeof(filler))
        r = held_rewrite(hold, done, (struct text){ filler, MIN(sizeof(filler), len - done) });
    return r == 0 && len ? held_rewrite(hold, len - 1, TEXT("\n")) : r;
}

int held_kill(struct supervisor *supervisor, const struct hold *hold)
{
    if (pidfd_send_signal(targets_pidfd(supervisor, (pid_t)hold->pid), SIGKILL, NULL, 0) == 0)
        return 0;
    return errno == ESRCH ? -ESRCH : log_errno(-errno, "cannot kill process %u", hold->pid);
}

void held_abandon(struct supervisor *supervisor, const struct hold *hold)
{
    struct probes *probes = &supervisor->probes;

    if (hold->flags & EVENT_KILLS) {
        board_count_loss(probes->board, LOSS_ABANDONED, 1);
        if (blank(hold) < 0)
            held_kill(supervisor, hold);
        held_hang_up(supervisor, hold);
    } else if (hold->flags & EVENT_CLOSES) {
        board_count_loss(probes->board, LOSS_EXPIRED, 1); /* it may be no server at all */
    }
    if (!hold->is_write)
        probes_command(probes, COMMAND_ADJUST, hold->stream, 1, 0, 0);
    if (slot_answer(&probes->board->verdicts[SLOT_OF(hold->ticket)], hold->ticket))
        targets_resume(supervisor, (pid_t)hold->pid);
}

void held_hang_up(struct supervisor *supervisor, const struct hold *hold)
{
    if (!(hold->stream & ID_CONNECTION))
        return;
    AUTO(closep) int fd = pidfd_getfd(targets_pidfd(supervisor, (pid_t)hold->pid), hold->fd, 0);
    if (fd >= 0)
        shutdown(fd, SHUT_RD);
}

static ssize_t peek_pipe(int scratch[2], int fd, size_t len, char *backlog)
{
    if (scratch[0] < 0) {
        if (pipe2(scratch, O_CLOEXEC | O_NONBLOCK) < 0)
            return -1;
        fcntl(scratch[0], F_SETPIPE_SZ, LINK_PEEK_BYTES);
    }
    /* Room for the writer to finish a large message while we hold its head. */
    int capacity = fcntl(fd, F_GETPIPE_SZ);
    if (len > (size_t)capacity / 2 && (size_t)capacity < LINK_PEEK_BYTES)
        fcntl(fd, F_SETPIPE_SZ, LINK_PEEK_BYTES);

    ssize_t copied = tee(fd, scratch[1], len, SPLICE_F_NONBLOCK);
    ssize_t total = 0;
    while (total < copied) {
        ssize_t got = read(scratch[0], backlog + total, copied - total);
        if (got <= 0)
            return -1;
        total += got;
    }
    return copied;
}

int held_peek(struct supervisor *supervisor, const struct hold *hold, size_t known_len,
              char backlog[LINK_PEEK_BYTES])
{
    /* Closed at once: while we have a copy, the client cannot tell that the server has gone. */
    AUTO(closep) int fd = pidfd_getfd(targets_pidfd(supervisor, (pid_t)hold->pid), hold->fd, 0);
    struct pollfd writer = { .fd = fd, .events = POLLRDHUP };
    struct stat status;
    int waiting;

    /* The hang-up is looked for first, so that no byte can arrive unseen before it. */
    if (fd < 0 || fstat(fd, &status) < 0 || poll(&writer, 1, 0) < 0 ||
        ioctl(fd, FIONREAD, &waiting) < 0)
        return -errno;
    size_t len = MIN((size_t)MAX(waiting, 0), LINK_PEEK_BYTES);
    if (len == known_len)
        return writer.revents || S_ISREG(status.st_mode) ? -EPIPE : -EAGAIN;

    ssize_t copied;
    if (S_ISFIFO(status.st_mode))
        copied = peek_pipe(supervisor->peek_pipe, fd, len, backlog);
    else if (S_ISSOCK(status.st_mode))
        copied = recv(fd, backlog, len, MSG_PEEK | MSG_DONTWAIT);
    else
        copied = pread(fd, backlog, len, lseek(fd, 0, SEEK_CUR));
    return copied < 0 ? -errno : (int)copied;
}
