/* What an ELF file's symbols and relocations say. */
#pragma once

#include "supervisor/elf_file.h"

/* Fills in `ret[i]`, which starts out zeroed, if the file defines a function `names[i]`. */
int elf_symbols_find(const struct elf_file *file, const char *const names[], size_t count,
                     struct address_range ret[]);

/* Calls `found` for each word that the loader points at something in the file itself, until it
 * returns other than 0, and returns that. */
int elf_symbols_each_pointer(const struct elf_file *file,
                             int (*found)(uint64_t slot, uint64_t target, void *context),
                             void *context);
