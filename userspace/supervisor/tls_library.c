#include "supervisor/tls_library.h"

#include <errno.h>

#include "supervisor/tls_finders.h"

int tls_library_read(int fd, struct tls_library *ret, const char **why)
{
    AUTO(elf_file_close) struct elf_file file = { 0 };
    struct disassembler code = { .file = &file };
    struct tls_library library = { 0 };

    int r = elf_file_open(&file, fd);
    if (r < 0)
        return r == -ENOEXEC ? -ENOENT : r;

    r = tls_find_openssl(&code, &library, why);
    if (r == 0 || r == -ENOENT) {
        int go = tls_find_go(&code, &library, why);
        if (go != -ENOENT)
            r = go;
    }
    if (r == -ENOEXEC || r == -EFBIG) {
        *why = r == -EFBIG ? "its tables are too large" : "its tables are damaged";
        return -ENOTSUP;
    }
    if (r == 0)
        *ret = library;
    return r;
}
