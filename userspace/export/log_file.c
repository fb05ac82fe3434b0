#include "export/log_file.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/packet.h"
#include "export/log_keeper.h"

#define ASK_EVERY_NS NS_PER_S
#define PATIENCE_MS 1000
#define TAIL_BYTES (64 * KIB)
#define TORN_LOOKS 4

struct log_file log_file_of(int keeper_fd, bool patient)
{
    return (struct log_file){ keeper_fd, patient, .fd = -1, .older_fd = -1 };
}

void log_file_close(struct log_file *file)
{
    closep(&file->fd);
    closep(&file->older_fd);
}

/* Answers with another token were meant for an engine that has died. */
static void await_answer(struct log_file *file, int timeout_ms)
{
    struct pollfd keeper = { .fd = file->keeper_fd, .events = POLLIN };

    while (file->unanswered && TEMP_FAILURE_RETRY(poll(&keeper, 1, timeout_ms)) > 0) {
        struct log_answer answer = { 0 };
        int fds[PACKET_FDS];
        ssize_t len = packet_receive(keeper.fd, &answer, sizeof(answer), fds, MSG_DONTWAIT);

        file->unanswered = len > 0 && answer.token != file->asked_ns;
        if (answer.token == file->asked_ns && fds[0] >= 0) {
            log_file_close(file);
            file->fd = MOVE_FD(fds[0]);
            file->older_fd = MOVE_FD(fds[1]);
            file->max_bytes = answer.max_bytes;
        }
        closep(&fds[0]);
        closep(&fds[1]);
    }
}

/* A keeper that is stuck, stopped or dead is waited for once. Records then go on to the file that
 * we have, beyond its size. */
static void ask(struct log_file *file)
{
    bool is_new = !file->unanswered;

    if (is_new) {
        file->asked_ns = monotonic_ns();
        struct text token = { (const char *)&file->asked_ns, sizeof(file->asked_ns) };
        file->unanswered = packet_send(file->keeper_fd, token, NULL, MSG_DONTWAIT) == 0;
    }
    await_answer(file, file->patient ? -1 : is_new || file->fd < 0 ? PATIENCE_MS : 0);
}

static bool is_full(const struct log_file *file)
{
    return file->max_bytes && (uint64_t)file->status.st_size + LOG_LINE_ROOM > file->max_bytes;
}

/* Another gate's write can be seen half done. One of no bytes waits for that to end. */
static void look_at_end(struct log_file *file)
{
    for (unsigned look = 0; look < TORN_LOOKS; look++) {
        off_t size = file->status.st_size;
        char last = '\n';

        if (size > 0 && pread(file->fd, &last, 1, size - 1) < 0)
            return; /* we may only write, and so know only of our own lines */
        file->torn = last != '\n';
        if (!file->torn || write(file->fd, "", 0) < 0 || fstat(file->fd, &file->status) < 0 ||
            file->status.st_size == size)
            return;
    }
    file->torn = false;
}

static bool is_as_left(const struct stat *now, const struct stat *left)
{
    return now->st_ino == left->st_ino && now->st_size == left->st_size && now->st_nlink > 0;
}

bool log_file_refresh(struct log_file *file)
{
    struct stat left = file->status;

    if (fstat(file->fd, &file->status) < 0 || !is_as_left(&file->status, &left) || is_full(file) ||
        monotonic_ns() - file->asked_ns >= ASK_EVERY_NS) {
        ask(file);
        fstat(file->fd, &file->status);
    }
    if (file->fd >= 0 && !is_as_left(&file->status, &left))
        look_at_end(file);
    return file->fd >= 0;
}

size_t log_file_room(const struct log_file *file)
{
    if (!file->max_bytes || is_full(file))
        return SIZE_MAX;
    return (file->max_bytes - file->status.st_size) / LOG_LINE_ROOM;
}

void log_file_note_write(struct log_file *file, struct text bytes)
{
    file->status.st_size += (off_t)bytes.len;
    file->torn = bytes.ptr[bytes.len - 1] != '\n';
    closep(&file->older_fd);
}

bool log_file_skips_past(const struct log_file *file, ino_t inode)
{
    struct stat older;

    return file->status.st_size == 0 && file->status.st_ino != inode &&
           fstat(file->older_fd, &older) == 0 && older.st_ino != inode;
}

bool log_file_last_head(const struct log_file *file, struct chain_head *ret, bool *is_older)
{
    AUTO(freep) char *tail = malloc(TAIL_BYTES);
    int fd = file->status.st_size ? file->fd : file->older_fd;
    struct stat status;

    if (!tail || fstat(fd, &status) < 0)
        return false;
    ssize_t end = pread(fd, tail, TAIL_BYTES, MAX(status.st_size - (off_t)TAIL_BYTES, 0));
    while (end > 0) {
        const char *newline = memrchr(tail, '\n', end);
        ssize_t start = newline ? newline + 1 - tail : 0;
        struct chain_link link;

        if (chain_read((struct text){ tail + start, end - start }, &link) == CHAIN_SOUND) {
            *ret = link.self;
            *is_older = fd != file->fd;
            return true;
        }
        end = start - 1;
    }
    return false;
}
