/* The files built from test/unit/programs/, the system's libraries, and damaged copies of them. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "supervisor/elf_file.h"
#include "test/unit/unit.h"

#define SYSTEM_LIBRARIES "/usr/lib/x86_64-linux-gnu/"
#define DAMAGED_BYTES 16

/* Valid until the next call. */
static inline const char *program(const char *name)
{
    static char path[PATH_MAX];
    int folder_len = (int)(program_invocation_short_name - program_invocation_name);

    snprintf(path, sizeof(path), "%.*sprograms/%s", folder_len, program_invocation_name, name);
    return path;
}

static inline int open_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        fail_msg("cannot open %s", path);
    return fd;
}

static inline int copy_file(const char *path)
{
    AUTO(closep) int original = open_file(path);
    int copy = memfd_create("copy", MFD_CLOEXEC);

    assert_true(sendfile(copy, original, NULL, INT_MAX) > 0);
    return copy;
}

static inline uint8_t byte_at(int fd, uint64_t offset)
{
    uint8_t byte = 0;

    assert_int_equal(pread(fd, &byte, 1, (off_t)offset), 1);
    return byte;
}

/* Damages the headers, the start of each section and what is near `focus`; then cuts the file. */
static inline void check_damaged_copies(const char *path, uint64_t focus, size_t rounds,
                                        void (*check)(int fd))
{
    AUTO(closep) int fd = copy_file(path);
    AUTO(elf_file_close) struct elf_file file = { 0 };
    unsigned short seed[3] = { 1, 2, 3 };

    assert_int_equal(elf_file_open(&file, fd), 0);
    uint8_t *bytes = mmap(NULL, file.size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    assert_ptr_not_equal(bytes, MAP_FAILED);
    for (size_t round = 0; round < rounds && file.section_count > 0; round++) {
        uint64_t section = file.sections[nrand48(seed) % file.section_count].sh_offset;
        const struct address_range targets[] = {
            { 0, 512 },
            { file.size - file.section_count * sizeof(Elf64_Shdr), file.size },
            { section, MIN(section + 128, file.size) },
            { focus - 32, focus + 128 },
        };
        struct address_range target = targets[round % ARRAY_SIZE(targets)];
        uint8_t *places[DAMAGED_BYTES], before[DAMAGED_BYTES];
        size_t count = 1 + nrand48(seed) % DAMAGED_BYTES;

        for (size_t i = 0; i < count; i++) {
            places[i] = bytes + target.start + nrand48(seed) % (target.end - target.start);
            before[i] = *places[i];
            *places[i] = nrand48(seed);
        }
        check(fd);
        while (count-- > 0)
            *places[count] = before[count];
    }
    munmap(bytes, file.size);

    for (uint64_t size = file.size; size > 0;) {
        size = size * 2 / 3;
        assert_int_equal(ftruncate(fd, (off_t)size), 0);
        check(fd);
    }
}
