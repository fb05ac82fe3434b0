#include "supervisor/effects_landlock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#ifndef LANDLOCK_ACCESS_FS_TRUNCATE
#define LANDLOCK_ACCESS_FS_TRUNCATE (1ULL << 14)
#endif

#define VERSION_WITH_REFER 2 /* before it, no file could move to another directory */
#define VERSION_WITH_TRUNCATE 3

#define READING (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define WRITING                                                                                    \
    (LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_TRUNCATE | LANDLOCK_ACCESS_FS_REMOVE_DIR | \
     LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_DIR | \
     LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |   \
     LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SYM)
#define FOR_A_FILE                                                                                 \
    (LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_TRUNCATE)

int landlock_version(void)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return version < 0 ? -errno : version < VERSION_WITH_REFER ? -EOPNOTSUPP : (int)version;
}

static uint64_t access_of(unsigned kinds)
{
    return (kinds & EFFECT_BIT(EFFECT_READ) ? READING : 0) |
           (kinds & EFFECT_BIT(EFFECT_WRITE) ? WRITING : 0);
}

static int allow(int ruleset_fd, int fd, uint64_t access)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -errno;
    struct landlock_path_beneath_attr rule = {
        .allowed_access = S_ISDIR(status.st_mode) ? access : access & FOR_A_FILE,
        .parent_fd = fd,
    };
    if (rule.allowed_access &&
        syscall(SYS_landlock_add_rule, ruleset_fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return -errno;
    return 0;
}

static int allow_path(int ruleset_fd, const char *path, uint64_t access)
{
    AUTO(closep) int fd = open(path, O_PATH | O_CLOEXEC);
    return fd < 0 ? -errno : allow(ruleset_fd, fd, access);
}

int landlock_build(const struct ruleset *ruleset, unsigned wanted)
{
    const struct ruleset_file *file;
    uint64_t handled = access_of(wanted);

    int version = landlock_version();
    if (version < 0)
        return version;
    if (version < VERSION_WITH_TRUNCATE)
        handled &= ~LANDLOCK_ACCESS_FS_TRUNCATE;
    struct landlock_ruleset_attr attributes = { handled | LANDLOCK_ACCESS_FS_REFER };
    AUTO(closep)
    int fd = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof(attributes), 0);
    if (fd < 0)
        return -errno;

    /* Landlock still refuses a move by which a file would gain a right. */
    int r = allow_path(fd, "/", LANDLOCK_ACCESS_FS_REFER);
    if (r == 0)
        r = allow_path(fd, "/dev/null", handled);
    for (size_t i = 0; r == 0 && (file = ruleset_file_at(ruleset, i)); i++)
        r = allow(fd, file->fd, access_of(file->granted) & handled);
    return r < 0 ? r : MOVE_FD(fd);
}

int landlock_enter(int ruleset_fd)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
                   syscall(SYS_landlock_restrict_self, ruleset_fd, 0) < 0
               ? -errno
               : 0;
}
