#include "cli/verify_files.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/log.h"

#define MAX_AGE_DIGITS 7 /* more make a date, and dates count the other way */
#define LOCK_ATTEMPTS 100
#define LOCK_PAUSE_US 5000

/* Takes LOG, LOG.N or either with .gz, and returns LOG. */
static struct text split_name(const char *path, unsigned long *age)
{
    struct text stem = text_of(path);

    if (stem.len > 3 && text_is(text_skip(stem, stem.len - 3), ".gz"))
        stem.len -= 3;
    size_t digits = stem.len;
    while (digits && isdigit((unsigned char)path[digits - 1]))
        digits--;
    bool numbered = digits > 1 && digits < stem.len && stem.len - digits <= MAX_AGE_DIGITS &&
                    path[digits - 1] == '.';
    *age = numbered ? strtoul(path + digits, NULL, 10) : 0;
    return numbered ? (struct text){ path, digits - 1 } : stem;
}

static int add(struct verify_files *set, const char *path)
{
    bool is_stdin = strcmp(path, "-") == 0;
    struct verify_file *files = reallocarray(set->files, set->count + 1, sizeof(*files));

    if (!files)
        return log_errno(-ENOMEM, "cannot read %s", path);
    set->files = files;
    struct verify_file *file = &files[set->count++];
    file->name = strdup(is_stdin ? "stdin" : path);
    file->fd = is_stdin ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    split_name(path, &file->age);
    return file->fd < 0 || !file->name ? log_errno(-errno, "cannot read %s", path) : 0;
}

static int oldest_first(const void *one, const void *other)
{
    const struct verify_file *a = one, *b = other;

    return (a->age < b->age) - (a->age > b->age);
}

/* A gate rotates under an exclusive lock on the file that has the log's name. Returns a descriptor
 * that keeps it from doing so, or -1: the chain will show what is missed without one. */
static int hold_off_rotation(const char *path)
{
    struct stat opened, named;

    for (unsigned attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        AUTO(closep) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
        if (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) == 0 && fstat(fd, &opened) == 0 &&
            stat(path, &named) == 0 && opened.st_ino == named.st_ino)
            return MOVE_FD(fd);
        if (fd < 0 && errno != ENOENT)
            break;
        usleep(LOCK_PAUSE_US);
    }
    return -1;
}

static int add_rotated(struct verify_files *set, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    AUTO(freep) char *folder = strndup(path, name - path);
    AUTO(closedirp) DIR *directory = folder ? opendir(*folder ? folder : ".") : NULL;
    AUTO(buf_free) struct buf sibling = { 0 };
    int r = 0;

    if (!directory)
        return log_errno(-errno, "cannot look for the rotated files of %s", path);
    for (const struct dirent *entry; r == 0 && (entry = readdir(directory));) {
        unsigned long age;
        if (!text_is(split_name(entry->d_name, &age), name) || age == 0)
            continue;
        buf_clear(&sibling);
        buf_printf(&sibling, "%s%s", folder, entry->d_name);
        r = add(set, buf_string(&sibling));
    }
    return r;
}

static int open_log(struct verify_files *set, const char *given)
{
    struct stat status;

    if (strcmp(given, "-") == 0 || (stat(given, &status) == 0 && !S_ISREG(status.st_mode)))
        return add(set, given);

    /* A gate rotates the file that a link leads to. */
    bool is_link = lstat(given, &status) == 0 && S_ISLNK(status.st_mode);
    AUTO(freep) char *target = is_link ? realpath(given, NULL) : NULL;
    const char *path = target ? target : given;
    AUTO(closep) int lock_fd = hold_off_rotation(path);

    int r = add(set, path);
    if (r < 0)
        return r;
    set->files[0].age = 0;
    return add_rotated(set, path);
}

static bool are_of_one_log(char *const *paths, size_t count)
{
    unsigned long age;

    for (size_t i = 1; i < count; i++)
        if (!text_equal(split_name(paths[i], &age), split_name(paths[0], &age)))
            return false;
    return true;
}

int verify_files_open(struct verify_files *set, char *const *paths, size_t count)
{
    struct rlimit limit;
    int r = 0;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
    for (size_t i = 0; r == 0 && i < count; i++)
        r = count == 1 ? open_log(set, paths[i]) : add(set, paths[i]);
    if (r == 0 && set->count > 1 && are_of_one_log(paths, count))
        qsort(set->files, set->count, sizeof(*set->files), oldest_first);
    return r;
}

void verify_files_close(struct verify_files *set)
{
    for (size_t i = 0; i < set->count; i++) {
        free(set->files[i].name);
        closep(&set->files[i].fd);
    }
    free(set->files);
}
