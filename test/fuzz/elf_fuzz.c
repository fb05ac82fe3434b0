/* What the supervisor reads of a workload's programs, Go's included. The input is the file. */
#include <errno.h>
#include <sys/mman.h>

#include "base/file.h"
#include "supervisor/tls_library.h"
#include "supervisor/write_sites.h"
#include "test/fuzz/fuzz.h"

#define BREAKPOINT '\xcc'

static void assert_can_be_probed(struct text file, uint64_t offset)
{
    assert_in_range(offset, 1, file.len - 1);
    assert_true(file.ptr[offset] != BREAKPOINT);
}

static void check_tls(int fd, struct text file)
{
    struct tls_library library;
    const char *why = NULL;

    int r = tls_library_read(fd, &library, &why);
    assert_true(r != -ENOTSUP || why);
    for (size_t id = 0; r == 0 && id < TLS_FUNCTIONS; id++) {
        const struct tls_function *function = &library.functions[id];
        if (function->entry)
            assert_can_be_probed(file, function->entry);
        assert_true(function->return_count <= TLS_MAX_RETURNS);
        for (size_t i = 0; i < function->return_count; i++)
            assert_can_be_probed(file, function->returns[i]);
    }
}

static void check_writes(int fd, struct text file)
{
    struct write_sites found;

    if (write_sites_read(fd, &found) < 0)
        return;
    assert_true(found.count <= WRITE_MAX_SITES);
    for (size_t i = 0; i < found.count; i++) {
        assert_can_be_probed(file, found.sites[i].gate);
        assert_can_be_probed(file, found.sites[i].confirm);
    }
}

void fuzz_elf(struct text input)
{
    AUTO(closep) int fd = memfd_create("program", MFD_CLOEXEC);

    assert_int_equal(file_write_all(fd, input), 0);
    check_tls(fd, input);
    check_writes(fd, input);
}
