#include "sandbox/premises.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "mcp/digest.h"
#include "json/json.h"

#define OWNER_FILE "owner.json"
#define LOCK_POLL_MS 10
#define START_PATIENCE_MS 10000

/* Each name is one byte of an empty file, so locks leave nothing to clean up. */
int premises_lock(const struct premises *premises, const char *name, unsigned patience_ms,
                  const atomic_bool *cancelled)
{
    uint64_t deadline_ns = monotonic_ns() + patience_ms * NS_PER_MS;
    struct flock range = { .l_type = F_WRLCK, .l_len = 1 };
    struct digest digest;

    if (digest_of(text_of(name), &digest) < 0)
        return -ENOMEM;
    range.l_start = strtoll(digest.text + sizeof(digest.text) - 16, NULL, 16);
    AUTO(closep) int fd = openat(premises->directory, "locks", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    while (fcntl(fd, F_OFD_SETLK, &range) < 0) {
        if (errno != EAGAIN && errno != EACCES)
            return -errno;
        if (monotonic_ns() >= deadline_ns || (cancelled && *cancelled))
            return -EWOULDBLOCK;
        poll(NULL, 0, LOCK_POLL_MS);
    }
    return MOVE_FD(fd);
}

static int make_owner(struct premises *premises)
{
    AUTO(buf_free) struct buf content = { 0 };

    int r = random_hex(premises->owner, PREMISES_OWNER_LEN);
    if (r < 0)
        return r;
    buf_printf(&content, "{\"version\":1,\"owner\":\"%s\"}\n", premises->owner);
    return content.failed
               ? -ENOMEM
               : file_replace_at(premises->directory, OWNER_FILE, buf_text(&content), true);
}

static int find_owner(struct premises *premises)
{
    AUTO(json_doc_free) struct json_doc doc = { 0 };
    AUTO(buf_free) struct buf content = { 0 };
    struct json_failure failure;
    uint64_t version = 0;

    AUTO(closep) int lock = premises_lock(premises, OWNER_FILE, START_PATIENCE_MS, NULL);
    int r = lock < 0 ? lock : file_read_at(premises->directory, OWNER_FILE, KIB, &content);
    if (r < 0)
        return r == -ENOENT ? make_owner(premises) : r;
    const struct json_node *root = json_scan(&doc, buf_text(&content), 2, &failure);
    const struct json_node *owner = json_member(root, "owner");
    if (!json_read_count(json_member(root, "version"), &version) || version != 1 ||
        !json_is(owner, JSON_KIND_STRING) ||
        strspn(owner->start + 1, "0123456789abcdef") != PREMISES_OWNER_LEN)
        return -EBADMSG;
    memcpy(premises->owner, owner->start + 1, PREMISES_OWNER_LEN);
    return 0;
}

int premises_open(struct premises *premises, const char *state)
{
    struct stat status;

    int r = premises->directory = file_open_directory(state, "sandbox");
    if (r >= 0 && (fstat(r, &status) < 0 || status.st_uid != geteuid() ||
                   (status.st_mode & (S_IWGRP | S_IWOTH))))
        return log_error(-EPERM, "only this user may be able to write to %s/sandbox", state);
    if (r >= 0)
        r = premises->events = file_open_directory(state, "sandbox/events");
    if (r >= 0)
        r = premises->replays = file_open_directory(state, "sandbox/replays");
    if (r < 0)
        return log_errno(r, "cannot use %s/sandbox", state);
    r = find_owner(premises);
    return r < 0 ? log_errno(r, "cannot use %s/sandbox/" OWNER_FILE, state) : 0;
}

void premises_close(struct premises *premises)
{
    closep(&premises->directory);
    closep(&premises->events);
    closep(&premises->replays);
}
