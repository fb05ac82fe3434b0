#include "preview/spellings.h"

#include <errno.h>
#include <utf8proc.h>

#include "base/directory.h"
#include "preview/repository.h"

static bool may_be_trimmed(uint32_t code)
{
    utf8proc_category_t category = utf8proc_category((utf8proc_int32_t)code);

    return code == '"' || code == '\'' || code == 0xfeff || category == UTF8PROC_CATEGORY_ZS ||
           category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

bool spellings_path_is_plain(struct text path)
{
    uint32_t first = 0, last = 0;
    size_t len = path.len ? utf8_decode(path, &first) : 0;

    while (len && path.len) {
        len = utf8_decode(path, &last);
        path = text_skip(path, len);
    }
    return first != '~' && !may_be_trimmed(first) && !may_be_trimmed(last);
}

int spellings_find_twin(int root, const char *path)
{
    AUTO(buf_free) struct buf names = { 0 };
    const char *name;
    AUTO(closep) int parent = path_open_parent(root, path, &name);
    AUTO(freep) char *wanted = (char *)utf8proc_NFC((const utf8proc_uint8_t *)name);

    int r = parent < 0 ? parent : !wanted ? -ENOMEM : directory_list(parent, &names);
    if (r < 0)
        return r;
    DIRECTORY_EACH(other, &names) {
        AUTO(freep) char *normal = (char *)utf8proc_NFC((const utf8proc_uint8_t *)other);
        if (normal && strcmp(normal, wanted) == 0)
            return -ENOTUNIQ;
    }
    return 0;
}

static bool has(struct text text, const char *part)
{
    return text.len && memmem(text.ptr, text.len, part, strlen(part));
}

const char *spellings_doubt_edit(struct text content, struct text old, struct text new)
{
    if (has(content, "\r\n") || has(old, "\r\n") || has(new, "\r\n"))
        return "CRLF line ends";
    if (!text_is_utf8(content))
        return "a file that is not UTF-8";
    /* JavaScript's String.replace() expands these, unless the server takes care. */
    if (has(new, "$$") || has(new, "$&") || has(new, "$`") || has(new, "$'"))
        return "$$, $&, $` or $' in the new text";
    return NULL;
}
