#include "otlp/spool_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"

#define MOST_FILES 256

int spool_files_begin(struct spool *spool)
{
    return flock(spool->fd, LOCK_EX | LOCK_NB) < 0 ? -errno : spool_load(spool);
}

static int claim(int directory, const char *file_name, int flags)
{
    struct flock whole = { .l_type = F_WRLCK };
    struct stat file;
    AUTO(closep)
    int fd = openat(directory, file_name, flags | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0600);

    if (fd < 0 || fstat(fd, &file) < 0 || fcntl(fd, F_SETLK, &whole) < 0)
        return -errno;
    /* The engine is about to be able to write to it. */
    return S_ISREG(file.st_mode) && file.st_nlink == 1 ? MOVE_FD(fd) : -EINVAL;
}

static void move_items(struct spool *from, struct spool *to, uint64_t limit)
{
    AUTO(buf_free) struct buf item = { 0 };

    while (spool_count(from)) {
        struct spool_place at = from->head;
        bool found = spool_read(from, &at, &item);
        if (found && spool_append(to, buf_text(&item), limit) < 0)
            return;
        spool_append_losses(to, at.number - from->head.number - found);
        spool_remove(from, at);
    }
}

/* A file is never removed, since another gate may have opened it and be about to claim it. */
static void shrink_if_empty(struct spool *spool)
{
    if (spool_count(spool) == 0 && ftruncate(spool->fd, 0) == 0)
        spool_load(spool);
}

int spool_files_claim(const char *state_path, const char *name, uint64_t limit)
{
    AUTO(closep) int directory = file_open_directory(state_path, "spool");
    struct spool own = { .fd = -EMFILE };
    bool can_write = false;

    if (directory < 0)
        return directory;
    for (unsigned number = 0; number < MOST_FILES; number++) {
        char file_name[32];

        snprintf(file_name, sizeof(file_name), "%s.%u", name, number);
        AUTO(closep) int fd = claim(directory, file_name, own.fd < 0 ? O_CREAT : 0);
        if (fd < 0) {
            own.fd = own.fd < 0 ? fd : own.fd;
            continue;
        }
        struct spool spool = { .fd = fd };
        int r = spool_files_begin(&spool);
        if (r == -EPROTONOSUPPORT)
            log_warning("%s/spool/%s is of another version, and is left alone", state_path,
                        file_name);
        if (r == 0 && can_write && spool_count(&spool)) {
            move_items(&spool, &own, limit);
            fdatasync(own.fd);
        }
        if (r == 0)
            shrink_if_empty(&spool);
        if (own.fd < 0 && (r == 0 || r == -EWOULDBLOCK)) {
            own = spool;
            can_write = r == 0;
            fd = -1;
        }
    }
    return own.fd;
}
