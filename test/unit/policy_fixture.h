/* Loads policies and contracts from strings, for the tests of the policy and the judge. */
#pragma once

#include <sys/mman.h>

#include "base/file.h"
#include "policy/policy.h"
#include "test/unit/unit.h"

/* Lets tests write JSON with single quotes. */
static inline struct text json_from_quotes(struct buf *out, const char *quoted)
{
    buf_clear(out);
    for (; *quoted; quoted++)
        buf_add_char(out, *quoted == '\'' ? '"' : *quoted);
    return buf_text(out);
}

struct memory_file {
    int fd;
    char path[32];
};

static inline struct memory_file memory_file_of(struct text content)
{
    struct memory_file file = { .fd = memfd_create("fixture", MFD_CLOEXEC) };

    assert_true(file.fd >= 0);
    assert_int_equal(file_write_all(file.fd, content), 0);
    snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
    return file;
}

/* Either file may be NULL. Returns NULL on failure; what was logged goes to `log`. */
static inline struct policy *load_policy(const char *yaml, const char *tools,
                                         struct policy_options options, struct buf *log)
{
    AUTO(buf_free) struct buf tools_json = { 0 };
    struct memory_file policy_file = memory_file_of(text_of(yaml));
    struct memory_file tools_file =
        memory_file_of(json_from_quotes(&tools_json, tools ? tools : ""));
    struct memory_file log_file = memory_file_of(TEXT(""));
    const char *tools_paths[] = { tools_file.path };
    struct policy *policy = NULL;
    int real_stderr = dup(STDERR_FILENO);

    options.path = yaml ? policy_file.path : NULL;
    options.tools_paths = tools_paths;
    options.tools_path_count = tools != NULL;
    dup2(log_file.fd, STDERR_FILENO);
    int r = policy_load(&options, &policy);
    dup2(real_stderr, STDERR_FILENO);

    buf_clear(log);
    assert_int_equal(file_read(log_file.path, MIB, log), 0);
    assert_int_equal(r == 0, policy != NULL);
    close(real_stderr);
    close(log_file.fd);
    close(tools_file.fd);
    close(policy_file.fd);
    return policy;
}
