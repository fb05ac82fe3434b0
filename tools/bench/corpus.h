/* Real text, wrapped as a server would return it, for the masking tools. */
#pragma once

#include <ftw.h>

#include "base/file.h"

#define CORPUS_MAX_FILE (16 * MIB)

typedef void corpus_file_fn(const char *path, struct text content);

static corpus_file_fn *corpus_visitor;

static inline int corpus_visit(const char *path, UNUSED const struct stat *status, int type,
                               UNUSED struct FTW *place)
{
    AUTO(buf_free) struct buf content = { 0 };

    if (type == FTW_F && file_read(path, CORPUS_MAX_FILE, &content) == 0 && content.len > 0 &&
        !memchr(content.ptr, '\0', content.len))
        corpus_visitor(path, buf_text(&content));
    return 0;
}

/* Visits each text file under `root`, and follows no link below it. */
static inline bool corpus_walk(const char *root, corpus_file_fn *visitor)
{
    AUTO(freep) char *real = realpath(root, NULL);

    corpus_visitor = visitor;
    return real && nftw(real, corpus_visit, 32, FTW_PHYS) == 0;
}

/* With the short escapes that servers write. */
static inline void corpus_add_escaped(struct buf *out, struct text text)
{
    static const char letters[256] = {
        ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['"'] = '"', ['\\'] = '\\',
    };

    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = text.ptr[i];
        if (letters[byte])
            buf_add(out, (char[]){ '\\', letters[byte] }, 2);
        else if (byte < ' ')
            buf_printf(out, "\\u%04x", byte);
        else
            buf_add_char(out, (char)byte);
    }
}

static inline void corpus_add_result(struct buf *out, struct text text)
{
    buf_add_string(out, "{\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"");
    corpus_add_escaped(out, text);
    buf_add_string(out, "\"}]},\"jsonrpc\":\"2.0\",\"id\":1}\n");
}
