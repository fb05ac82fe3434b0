#include "supervisor/elf_file.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_SECTION_NAMES_BYTES MIB
#define MAX_SEARCH_BYTES (256 * MIB)
#define SEARCH_CHUNK_BYTES (64 * KIB)

static bool read_exactly(const struct elf_file *file, uint64_t offset, void *buffer, size_t size)
{
    return offset <= file->size && pread(file->fd, buffer, size, (off_t)offset) == (ssize_t)size;
}

int elf_file_load(const struct elf_file *file, uint64_t offset, uint64_t size, void *ret_pointer)
{
    if (offset > file->size || size > file->size - offset)
        return -ENOEXEC;
    if (size > ELF_MAX_TABLE_BYTES)
        return -EFBIG;
    AUTO(freep) char *bytes = malloc(size + 1);
    if (!bytes)
        return -ENOMEM;
    if (!read_exactly(file, offset, bytes, size))
        return -ENOEXEC;
    bytes[size] = '\0';
    *(void **)ret_pointer = MOVE(bytes);
    return 0;
}

static int load_sections(struct elf_file *file, const Elf64_Ehdr *header)
{
    if (header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shstrndx >= header->e_shnum)
        return -ENOEXEC;
    int r =
        elf_file_load(file, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr), &file->sections);
    if (r < 0)
        return r;

    const Elf64_Shdr *names = &file->sections[header->e_shstrndx];
    file->section_names_size = MIN(names->sh_size, MAX_SECTION_NAMES_BYTES);
    r = elf_file_load(file, names->sh_offset, file->section_names_size, &file->section_names);
    if (r == 0)
        file->section_count = header->e_shnum;
    return r;
}

int elf_file_open(struct elf_file *file, int fd)
{
    struct stat status;
    Elf64_Ehdr header;

    if (fstat(fd, &status) < 0)
        return -errno;
    file->fd = fd;
    file->size = status.st_size;
    if (!S_ISREG(status.st_mode) || !read_exactly(file, 0, &header, sizeof(header)) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_machine != EM_X86_64 || header.e_phentsize != sizeof(Elf64_Phdr) ||
        header.e_phnum > ELF_MAX_SEGMENTS ||
        !read_exactly(file, header.e_phoff, file->segments, header.e_phnum * sizeof(Elf64_Phdr)))
        return -ENOEXEC;
    file->segment_count = header.e_phnum;

    /* A program runs as well without sections. */
    int r = load_sections(file, &header);
    return r == -ENOEXEC ? 0 : r;
}

void elf_file_close(struct elf_file *file)
{
    free(file->sections);
    free(file->section_names);
}

const Elf64_Shdr *elf_file_section_named(const struct elf_file *file, const char *name)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        if (section->sh_name < file->section_names_size &&
            strcmp(file->section_names + section->sh_name, name) == 0)
            return section;
    }
    return NULL;
}

const Elf64_Shdr *elf_file_section_of_type(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].sh_type == type)
            return &file->sections[i];
    return NULL;
}

static uint64_t bytes_in_file(const struct elf_file *file, const Elf64_Phdr *segment)
{
    if (segment->p_type != PT_LOAD || segment->p_offset > file->size)
        return 0;
    return MIN(segment->p_filesz, file->size - segment->p_offset);
}

static const Elf64_Phdr *segment_at(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (address - file->segments[i].p_vaddr < bytes_in_file(file, &file->segments[i]))
            return &file->segments[i];
    return NULL;
}

uint64_t elf_file_offset(const struct elf_file *file, uint64_t address, uint32_t flags)
{
    const Elf64_Phdr *segment = segment_at(file, address);

    if (!segment || (segment->p_flags & flags) != flags)
        return 0;
    return segment->p_offset + (address - segment->p_vaddr);
}

size_t elf_file_read(const struct elf_file *file, uint64_t address, void *buffer, size_t size)
{
    const Elf64_Phdr *segment = segment_at(file, address);
    if (!segment)
        return 0;

    uint64_t skipped = address - segment->p_vaddr;
    size = MIN(size, bytes_in_file(file, segment) - skipped);
    return read_exactly(file, segment->p_offset + skipped, buffer, size) ? size : 0;
}

int elf_file_search(const struct elf_file *file, uint32_t flags, const void *bytes, size_t size,
                    int (*found)(uint64_t address, void *context), void *context)
{
    AUTO(freep) char *chunk = malloc(SEARCH_CHUNK_BYTES + size);
    uint64_t searched = 0;

    if (!chunk)
        return -ENOMEM;
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        uint64_t total = bytes_in_file(file, segment);
        if ((segment->p_flags & (PF_X | PF_W)) != flags)
            continue;
        searched += total;
        if (searched > MAX_SEARCH_BYTES)
            return -EFBIG;

        for (uint64_t done = 0; done < total; done += SEARCH_CHUNK_BYTES) {
            /* Chunks overlap, so that a match across two is found once. */
            size_t len = MIN(SEARCH_CHUNK_BYTES + size - 1, total - done);
            if (!read_exactly(file, segment->p_offset + done, chunk, len))
                return -ENOEXEC;
            for (char *at = chunk; (at = memmem(at, chunk + len - at, bytes, size)); at++) {
                int r = found(segment->p_vaddr + done + (at - chunk), context);
                if (r != 0)
                    return r;
            }
        }
    }
    return 0;
}

/* .eh_frame_hdr in the one encoding that linkers write. A sorted table follows it. */
#define UNWIND_INDEX_FORMAT 0x3b031b01
struct unwind_index {
    uint32_t format;
    int32_t frames;
    uint32_t count;
};

/* Both are relative to the index. */
struct unwind_entry {
    int32_t function, frame;
};

struct unwind_frame {
    uint32_t length, common;
    int32_t function; /* relative to itself */
    uint32_t function_size;
};

#define READ_OBJECT(file, address, object)                                                         \
    (elf_file_read(file, address, &(object), sizeof(object)) == sizeof(object))

bool elf_file_function_at(const struct elf_file *file, uint64_t address, struct address_range *ret)
{
    struct unwind_index index;
    struct unwind_entry entry, best = { 0 };
    struct unwind_frame frame;
    uint64_t base = 0;

    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == PT_GNU_EH_FRAME)
            base = file->segments[i].p_vaddr;
    if (!base || !READ_OBJECT(file, base, index) || index.format != UNWIND_INDEX_FORMAT)
        return false;

    for (uint64_t low = 0, high = index.count; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (!READ_OBJECT(file, base + sizeof(index) + middle * sizeof(entry), entry))
            return false;
        if (base + entry.function <= address) {
            best = entry;
            low = middle + 1;
        } else {
            high = middle;
        }
    }

    uint64_t start = base + best.function;
    if (!best.frame || !READ_OBJECT(file, base + best.frame, frame) ||
        base + best.frame + offsetof(struct unwind_frame, function) + frame.function != start ||
        address - start >= frame.function_size)
        return false;
    *ret = (struct address_range){ start, start + frame.function_size };
    return true;
}
