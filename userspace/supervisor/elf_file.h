/* An x86-64 ELF file that nobody vouches for. It is read and never mapped, since its owner could
 * truncate it. Addresses are the linker's. A file that contradicts itself gives -ENOEXEC. */
#pragma once

#include <elf.h>
#include <stdbool.h>

#include "base/macro.h"

#define ELF_MAX_TABLE_BYTES (128 * MIB)
#define ELF_MAX_SEGMENTS 64

struct address_range {
    uint64_t start, end;
};

static inline bool range_has(struct address_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

struct elf_file {
    int fd; /* borrowed */
    uint64_t size;
    Elf64_Phdr segments[ELF_MAX_SEGMENTS];
    size_t segment_count;
    Elf64_Shdr *sections;
    size_t section_count;
    char *section_names;
    size_t section_names_size;
};

/* `file` starts out zeroed, and is to be closed even if this fails. */
int elf_file_open(struct elf_file *file, int fd);
void elf_file_close(struct elf_file *file);

/* A copy, followed by a NUL, for the caller to free. -EFBIG above ELF_MAX_TABLE_BYTES. */
int elf_file_load(const struct elf_file *file, uint64_t offset, uint64_t size, void *ret_pointer);

/* The first such section, or NULL. */
const Elf64_Shdr *elf_file_section_named(const struct elf_file *file, const char *name);
const Elf64_Shdr *elf_file_section_of_type(const struct elf_file *file, uint32_t type);

/* Of an address in a loaded segment with all of the PF_ `flags`; 0 if there is none. */
uint64_t elf_file_offset(const struct elf_file *file, uint64_t address, uint32_t flags);

/* Returns how many bytes it read, which is fewer where their segment or the file ends. */
size_t elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size);

/* Calls `found` at each place in the segments whose PF_X and PF_W are as in `flags`, until it
 * returns other than 0, and returns that. -EFBIG if there is too much to search. */
int elf_file_search(const struct elf_file *file, uint32_t flags, const void *bytes, size_t size,
                    int (*found)(uint64_t address, void *context), void *context);

/* The function, or part of one, around `address`, by the index of the unwinding tables. */
bool elf_file_function_at(const struct elf_file *file, uint64_t address, struct address_range *ret);
