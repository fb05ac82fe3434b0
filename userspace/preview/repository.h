/* A tree on disk, reached so that no path can leave it. Failures are negative errnos. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/buf.h"

#define REPOSITORY_MAX_PATH 1024
#define REPOSITORY_MAX_DEPTH 64
#define REPOSITORY_JOURNAL ".callgate-apply"

struct repository {
    int fd;
    char path[PATH_MAX]; /* with no symbolic link in it */
    const char *alias;   /* as it was named */
    uid_t uid;
    gid_t gid;
};

#define REPOSITORY_CLOSED ((struct repository){ .fd = -1 })

int repository_open(struct repository *repository, const char *path);
void repository_close(struct repository *repository);

/* Keeps other previews and applies out. Waits for a while, then returns -EWOULDBLOCK. */
int repository_lock(const struct repository *repository);
void repository_unlock(const struct repository *repository);

/* What follows the repository's name in an absolute path. False if it lies elsewhere. */
bool repository_holds(const struct repository *repository, struct text path, struct text *rest);

/* Writes a relative path without `.` and empty parts into `out`, of REPOSITORY_MAX_PATH bytes.
 * -EXDEV if it is absolute or has `..`; -EILSEQ for controls and bad UTF-8; -ENAMETOOLONG. */
int path_tidy(struct text path, char *out);

/* The directory that holds a clean path, and the last part of that. -ENOTDIR if something on the
 * way is missing, a file or a symbolic link, and -EXDEV if it is a mount. */
int path_open_parent(int root, const char *path, const char **name);

/* Adds each name in a directory, with its NUL. "" is the root. */
int path_list(int root, const char *path, struct buf *names);

enum entry_kind {
    ENTRY_ABSENT,
    ENTRY_FILE,
    ENTRY_DIRECTORY,
    ENTRY_LINK,
    ENTRY_SPECIAL,
};

/* What is at a path. */
struct entry {
    enum entry_kind kind;
    mode_t mode;         /* the nine permission bits */
    struct text content; /* of a file, or where a link points */
    bool has_other_names;
};

/* The entry borrows `content`, which must start empty. Fails as path_open_parent() does, or with
 * -EFBIG. */
int entry_read(int root, const char *path, struct buf *content, struct entry *ret);

/* Makes a file or directory that must not exist. If we are root it goes to `uid` and `gid`. */
int entry_make(int directory, const char *name, const struct entry *entry, uid_t uid, gid_t gid,
               bool durable);

/* Stands for an entry: "absent", "directory 755", or "file 644 sha256:...". */
struct fingerprint {
    char text[96];
};

int entry_fingerprint(const struct entry *entry, struct fingerprint *ret);

/* Sets the kind and the mode, or returns false. */
bool entry_from_fingerprint(const struct fingerprint *fingerprint, struct entry *ret);

/* Of what is on disk. */
int path_fingerprint(int root, const char *path, struct fingerprint *ret);

static inline bool fingerprint_equal(const struct fingerprint *a, const struct fingerprint *b)
{
    return strcmp(a->text, b->text) == 0;
}
