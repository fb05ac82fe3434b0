#include "preview/licence.h"

#include <ctype.h>
#include <strings.h>

#include "preview/lines.h"

static const char *const stems[] = {
    "LICENSE", "LICENCE", "UNLICENSE", "COPYING", "COPYRIGHT", "NOTICE", "PATENTS",
};
static const char *const prose_endings[] = { "", ".txt", ".md", ".rst", ".adoc" };
static const char *const notice_words[] = {
    "copyright", "spdx-", "license", "licence", "\xc2\xa9",
};

/* Those that run to the end of the line have no `close`. */
static const struct comment {
    const char *open;
    const char *close;
} comments[] = {
    { "/*", "*/" }, { "<!--", "-->" }, { "\"\"\"", "\"\"\"" }, { "'''", "'''" },
    { "(*", "*)" }, { "{-", "-}" },    { "//", NULL },         { "#", NULL },
    { "--", NULL }, { ";", NULL },     { "%", NULL },          { ".. ", NULL },
};

/* What may come before a header, and does not end the search for one. */
static const char *const preludes[] = { "#!", "<?", "<!DOCTYPE", "<!doctype" };
static const char *const directives[] = {
    "#include", "#import", "#define", "#if", "#pragma", "#["
};

static bool is_prose(const char *name)
{
    const char *ending = strrchr(name, '.') ?: "";

    for (size_t i = 0; i < ARRAY_SIZE(prose_endings); i++)
        if (strcasecmp(ending, prose_endings[i]) == 0)
            return true;
    return false;
}

/* LICENSE.BSD, MIT-LICENSE and license.txt count; license.c and notice-board.md do not. */
static bool has_stem(const char *name, const char *stem)
{
    size_t len = strlen(stem);

    for (const char *at = name; (at = strstr(at, stem)); at++)
        if ((at == name || !isalpha((uint8_t)at[-1])) && !isalpha((uint8_t)at[len]))
            return true;
    return strncasecmp(name, stem, len) == 0 && (!name[len] || name[len] == '.') && is_prose(name);
}

bool licence_is_file(const char *path)
{
    const char *slash = strrchr(path, '/');

    for (size_t i = 0; i < ARRAY_SIZE(stems); i++)
        if (has_stem(slash ? slash + 1 : path, stems[i]))
            return true;
    return strncmp(path, "LICENSES/", strlen("LICENSES/")) == 0 || strstr(path, "/LICENSES/");
}

static bool starts_with_any(struct text text, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (text_starts_with(text, text_of(prefixes[i])))
            return true;
    return false;
}

static struct text skip_any(struct text text, const char *bytes)
{
    while (text.len && text.ptr[0] && strchr(bytes, text.ptr[0]))
        text = text_skip(text, 1);
    return text;
}

static bool opens(const struct comment *comment, struct text text)
{
    return text_starts_with(text, text_of(comment->open)) &&
           !starts_with_any(text, directives, ARRAY_SIZE(directives));
}

/* Takes a bracketed comment, or a run of lines that are comments. Empty if neither comes next. */
static struct text take_comment(struct text *rest)
{
    const struct comment *comment = comments;
    struct text start = *rest;

    while (comment < comments + ARRAY_SIZE(comments) && !opens(comment, start))
        comment++;
    if (comment == comments + ARRAY_SIZE(comments))
        return TEXT("");
    if (comment->close) {
        text_take(rest, comment->open);
        const char *end = memmem(rest->ptr, rest->len, comment->close, strlen(comment->close));
        *rest = text_skip(*rest, end ? end - rest->ptr + strlen(comment->close) : rest->len);
    }
    while (!comment->close && opens(comment, skip_any(*rest, " \t")))
        lines_take(rest);
    return line_body((struct text){ start.ptr, start.len - rest->len });
}

static bool is_notice(struct text comment)
{
    for (; comment.len; comment = text_skip(comment, 1)) {
        for (size_t i = 0; i < ARRAY_SIZE(notice_words); i++) {
            size_t len = strlen(notice_words[i]);
            if (comment.len >= len && strncasecmp(comment.ptr, notice_words[i], len) == 0)
                return true;
        }
    }
    return false;
}

struct text licence_header(struct text content)
{
    struct text rest = text_skip_bom(content), header = { 0 };

    for (;;) {
        rest = skip_any(rest, " \t\r\n");
        if (starts_with_any(rest, preludes, ARRAY_SIZE(preludes))) {
            /* PHP's opening tag may have a comment on its line. */
            if (!text_take(&rest, "<?php"))
                lines_take(&rest);
            continue;
        }
        struct text comment = take_comment(&rest);
        if (comment.len == 0)
            return header;
        if (is_notice(comment)) {
            header.ptr = header.ptr ?: comment.ptr;
            header.len = comment.ptr + comment.len - header.ptr;
        }
    }
}
