/* Finds functions in a Go program by the table that its runtime keeps, even when stripped. */
#pragma once

#include "supervisor/disassembler.h"

/* Fills in `ret[i]`, which starts out zeroed, if there is a function `names[i]`, and `*ret_text`,
 * unless NULL, with where all the Go code is. -ENOENT if the file is not Go's, -ENOTSUP if its
 * table is from before Go 1.18 or cannot be understood. */
int go_symbols_find(const struct elf_file *file, const char *const names[], size_t count,
                    struct address_range ret[], struct address_range *ret_text);

/* The first instruction after the check for stack space, which runs again whenever the stack has
 * had to grow. False unless the check is that of the register ABI. */
bool go_function_body(struct disassembler *code, uint64_t function, struct decoded *ret);
