/* The kinds of library that tls_library_read() knows. Each fills in its own functions, and returns
 * as that does, or with an error from elf_file.h. */
#pragma once

#include "supervisor/disassembler.h"
#include "supervisor/tls_library.h"

int tls_find_openssl(struct disassembler *code, struct tls_library *library, const char **why);
int tls_find_go(struct disassembler *code, struct tls_library *library, const char **why);

/* False if it cannot be probed, or there are too many. */
static inline bool tls_add_return(struct tls_function *function, const struct disassembler *code,
                                  const struct decoded *instruction)
{
    if (function->return_count == TLS_MAX_RETURNS || !decoded_can_be_probed(instruction))
        return false;
    function->returns[function->return_count++] =
        elf_file_offset(code->file, instruction->address, PF_X);
    return true;
}
