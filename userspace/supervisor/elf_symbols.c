#include "supervisor/elf_symbols.h"

#include <errno.h>
#include <string.h>

#define MAX_RELOCATION_SECTIONS 4

static int load_section(const struct elf_file *file, const Elf64_Shdr *section, void *ret_pointer)
{
    return elf_file_load(file, section->sh_offset, section->sh_size, ret_pointer);
}

static int find_in_table(const struct elf_file *file, uint32_t type, const char *const names[],
                         size_t count, struct address_range ret[])
{
    const Elf64_Shdr *table = elf_file_section_of_type(file, type);
    AUTO(freep) Elf64_Sym *symbols = NULL;
    AUTO(freep) char *strings = NULL;

    if (!table || table->sh_link >= file->section_count)
        return 0;
    const Elf64_Shdr *string_table = &file->sections[table->sh_link];
    int r = load_section(file, table, &symbols);
    if (r == 0)
        r = load_section(file, string_table, &strings);
    if (r != 0)
        return r;

    for (size_t i = 0; i < table->sh_size / sizeof(*symbols); i++) {
        const Elf64_Sym *symbol = &symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
            symbol->st_name >= string_table->sh_size)
            continue;
        const char *name = strings + symbol->st_name;
        for (size_t n = 0; n < count; n++)
            if (!ret[n].start && name[0] == names[n][0] && strcmp(name, names[n]) == 0)
                ret[n] =
                    (struct address_range){ symbol->st_value, symbol->st_value + symbol->st_size };
    }
    return 0;
}

int elf_symbols_find(const struct elf_file *file, const char *const names[], size_t count,
                     struct address_range ret[])
{
    int r = find_in_table(file, SHT_DYNSYM, names, count, ret);

    for (size_t n = 0; r == 0 && n < count; n++)
        if (!ret[n].start)
            return find_in_table(file, SHT_SYMTAB, names, count, ret);
    return r;
}

static uint64_t target_of(const Elf64_Rela *relocation, const Elf64_Sym *symbols, size_t count)
{
    size_t index = ELF64_R_SYM(relocation->r_info);

    switch (ELF64_R_TYPE(relocation->r_info)) {
    case R_X86_64_RELATIVE:
        return relocation->r_addend;
    case R_X86_64_64:
    case R_X86_64_GLOB_DAT:
    case R_X86_64_JUMP_SLOT:
        if (index >= count || symbols[index].st_shndx == SHN_UNDEF)
            return 0;
        return symbols[index].st_value + relocation->r_addend;
    default:
        return 0;
    }
}

int elf_symbols_each_pointer(const struct elf_file *file,
                             int (*found)(uint64_t slot, uint64_t target, void *context),
                             void *context)
{
    const Elf64_Shdr *table = elf_file_section_of_type(file, SHT_DYNSYM);
    AUTO(freep) Elf64_Sym *symbols = NULL;
    size_t symbol_count = table ? table->sh_size / sizeof(*symbols) : 0;
    size_t sections_read = 0;

    int r = table ? load_section(file, table, &symbols) : 0;
    for (size_t s = 0; r == 0 && s < file->section_count; s++) {
        const Elf64_Shdr *section = &file->sections[s];
        AUTO(freep) Elf64_Rela *relocations = NULL;
        if (section->sh_type != SHT_RELA || !(section->sh_flags & SHF_ALLOC))
            continue;
        if (++sections_read > MAX_RELOCATION_SECTIONS)
            return -EFBIG;
        r = load_section(file, section, &relocations);
        for (size_t i = 0; r == 0 && i < section->sh_size / sizeof(*relocations); i++) {
            uint64_t target = target_of(&relocations[i], symbols, symbol_count);
            if (target)
                r = found(relocations[i].r_offset, target, context);
        }
    }
    return r;
}
