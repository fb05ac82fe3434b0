/* A small repository in a temporary directory, for the tests and the fuzzer of previews. */
#pragma once

#include <fcntl.h>

#include "base/directory.h"
#include "base/file.h"
#include "preview/proposals.h"
#include "test/unit/unit.h"

struct playground {
    char home[64];
    char path[80]; /* of the repository */
    int repository;
};

static inline void put_file(int directory, const char *path, const char *content)
{
    AUTO(closep) int fd = openat(directory, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    assert_true(fd >= 0);
    assert_int_equal(file_write_all(fd, text_of(content)), 0);
}

static inline void playground_make(struct playground *ground)
{
    snprintf(ground->home, sizeof(ground->home), "/tmp/callgate-preview-XXXXXX");
    assert_non_null(mkdtemp(ground->home));
    snprintf(ground->path, sizeof(ground->path), "%s/repo", ground->home);
    assert_int_equal(mkdir(ground->path, 0755), 0);

    int root = ground->repository = directory_open(AT_FDCWD, ground->path);
    assert_int_equal(mkdirat(root, "d", 0755), 0);
    assert_int_equal(fchmodat(root, "d", 0777, 0), 0); /* more than a umask lets through */
    assert_int_equal(symlinkat("..", root, "up"), 0);
    put_file(root, "a", "one\ntwo\nthree\n");
    put_file(root, "b", "no end");
    put_file(root, "d/c", "# Copyright Example\n\nx\n");
    put_file(root, "LICENSE", "terms\n");
}

static inline void playground_remove(struct playground *ground)
{
    closep(&ground->repository);
    assert_int_equal(directory_remove(AT_FDCWD, ground->home), 0);
}
